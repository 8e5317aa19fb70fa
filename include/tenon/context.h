// The state of one inference at a time: shapes, addresses and working memory.
#pragma once

#include <optional>

#include "tenon/device.h"
#include "tenon/tensor.h"

namespace tenon {

/// One kernel of a run.
struct KernelInfo {
  /// "matmul", "conv", "attention", "pointwise", "reduction" and so on.
  std::string kind;
  /// Its sizes and operand type, such as "197x2304x768 float16".
  std::string problem;
  /// The implementation that was chosen.
  std::string tactic;
  /// The ONNX nodes that it computes.
  std::vector<std::string> nodes;
  double flops = 0;
  double bytes = 0;
  /// From Context::profile only: the time, and the least time that the device's peak rates allow (0 if unknown).
  double milliseconds = 0;
  double limitMilliseconds = 0;
};

/// Made by Engine::createContext, and keeps the engine alive. One thread at a time may use it.
class Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Copies the inputs to the device, runs, waits and returns every output. It leaves the inputs' shapes set, and does
  /// not use or change addresses given to setAddress.
  Tensors run(const Tensors& inputs);

  /// Needed for each input that has a dynamic dimension.
  void setInputShape(std::string_view name, const Shape& shape);

  /// An input's or output's shape. A dimension that depends on data is -1 until an enqueue has found it.
  Shape shape(std::string_view name);

  /// Where an input is read or an output written, in the device's memory; on a GPU, a multiple of 16. An output whose
  /// size depends on data needs its `capacity` in bytes. An output without an address goes into the context's memory.
  void setAddress(std::string_view name, const void* address, std::optional<size_t> capacity = {});

  /// Where the last enqueue put an output, or where an input is read.
  void* address(std::string_view name) const;

  /// Puts one run on `stream`. It waits for the device only where a size or a branch depends on data.
  void enqueue(StreamHandle stream = nullptr);

  /// Waits for `stream`. Throws if a run since the last call met an index that was out of range.
  void synchronize(StreamHandle stream = nullptr);

  /// Bytes of working memory for the current input shapes, as far as they don't depend on data.
  size_t workingBytes();

  /// The kernels for the current input shapes, both branches of an If included. Needs no addresses.
  std::vector<KernelInfo> kernels();

  /// Runs as enqueue does, and returns the kernels that ran, with their times.
  std::vector<KernelInfo> profile(StreamHandle stream = nullptr);

  class State;

 private:
  friend class Engine;
  explicit Context(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace tenon
