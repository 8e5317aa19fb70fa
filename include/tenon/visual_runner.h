// Turns images into embeddings, with an engine folder that VisualBuilder made.
#pragma once

#include <array>

#include "tenon/engine.h"
#include "tenon/image.h"

namespace tenon {

/// What became of one image.
struct ImageInfo {
  /// Once upright.
  ImageSize original;
  /// As the model saw it, without any thumbnail.
  ImageSize resized;
  /// Frames, rows and columns: of tiles for the families that cut an image into tiles, and otherwise of patches.
  std::array<int64_t, 3> grid = {};
  /// Its rows of the embeddings.
  int64_t firstToken = 0;
  int64_t tokens = 0;
};

/// A dense, row-major tensor in a device's memory.
struct DeviceTensor {
  DataType type;
  Shape shape;
  DeviceBuffer buffer;
};

template <typename Matrix>
struct BasicEmbeddings {
  std::vector<ImageInfo> images;
  /// [tokens, hidden], image after image, in the type of the engine's output.
  Matrix tokens;
  /// The engine's other outputs, such as deepstack features, each as [rows, width].
  std::map<std::string, Matrix, std::less<>> others;
};

using Embeddings = BasicEmbeddings<Tensor>;
using DeviceEmbeddings = BasicEmbeddings<DeviceTensor>;

struct VisualRunnerOptions {
  /// Its `cpuThreads` is also the number of threads that decode and resize.
  RuntimeOptions runtime = {};
  /// A larger image is refused before it is decoded.
  int64_t maxPixels = defaultMaxPixels;
  ResizeLike resizeLike = ResizeLike::Torchvision;
};

/// One thread at a time may use it.
class VisualRunner {
 public:
  explicit VisualRunner(const std::filesystem::path& engineDir, const VisualRunnerOptions& options = {});
  VisualRunner(VisualRunner&&) noexcept;
  VisualRunner& operator=(VisualRunner&&) noexcept;
  ~VisualRunner();

  /// Takes any number of images, and packs them into as few runs as their order and the engine's limit allow.
  Embeddings embed(const std::vector<ImageSource>& images);

  /// The same, but leaves the results on the device, complete, in memory that the next such call reuses.
  DeviceEmbeddings embedOnDevice(const std::vector<ImageSource>& images);

  /// What embed would report, from the images' headers alone.
  std::vector<ImageInfo> describe(const std::vector<ImageSource>& images);

  const Engine& engine() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
