// A compiled model.
#pragma once

#include "tenon/config.h"
#include "tenon/context.h"
#include "tenon/network.h"

namespace tenon {

/// An input or output of an engine. A dynamic dimension's name is its formula, such as "height / 16".
struct TensorInfo {
  std::string name;
  DataType type;
  std::vector<Dimension> shape;
};

/// Copies share one engine, which any number of threads may use.
class Engine {
 public:
  /// Compiles a network, and times kernels on the device.
  static Engine build(const Network& network, const BuildConfig& config = {}, const RuntimeOptions& options = {});

  /// Opens an engine file, whichever device it was built on. Times nothing.
  static Engine load(const std::filesystem::path& path, const RuntimeOptions& options = {});

  /// Opens an engine file and tunes it again, for this device.
  static Engine retune(const std::filesystem::path& path, const RuntimeOptions& options = {});

  /// Whether the file starts as a Tenon engine does. False if it can't be read.
  static bool isEngineFile(const std::filesystem::path& path);

  /// Writes the file whole, or leaves what was there.
  void save(const std::filesystem::path& path) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const BuildConfig& config() const;
  Device device() const;

  /// Bytes of weights on the device.
  size_t weightBytes() const;

  /// The shapes that the engine was tuned for: those of the profile, and a guess where it is silent.
  Shapes typicalShapes(size_t profile = 0) const;

  /// A context whose input shapes must lie within that profile, if the engine has any.
  Context createContext(size_t profile = 0) const;

  /// Runs once, from host tensors to host tensors. To run many times, keep a Context.
  Tensors run(const Tensors& inputs) const { return createContext().run(inputs); }

  struct State;

 private:
  explicit Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tenon
