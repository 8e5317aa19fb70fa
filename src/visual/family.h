// What the builder and the runner need from a family of models: how images become the inputs of its graph.
//
// A family counts in units: tokens for Qwen, and tiles for the rest. Each unit gives equally many rows of an output.
#pragma once

#include "support/data_type.h"
#include "visual/image/resize.h"
#include "visual/model.h"

namespace tenon::visual {

/// How one image is cut up.
struct Layout {
  ImageSize original;
  ImageSize resized;
  int64_t rows;
  int64_t columns;
  int64_t units;
  /// Of attention, in the family that has them.
  int64_t windows = 0;
};

/// How much one run holds.
struct Extent {
  int64_t images = 0;
  int64_t units = 0;
  int64_t windows = 0;

  Extent& operator+=(const Layout& layout);
};

/// The host memory of one input.
struct InputBuffer {
  std::byte* at(int64_t element) const { return data + element * sizeOf(type); }

  /// Converts to the input's type.
  template <typename T>
  void write(int64_t element, const std::vector<T>& values) const {
    const Tensor given = Tensor::borrow(dataTypeOf<T>, {std::ssize(values)}, values.data());
    const Tensor converted = type == given.type() ? given : given.converted(type);
    std::memcpy(at(element), converted.data(), converted.byteSize());
  }

  DataType type;
  std::byte* data;
};

/// By name. Holds the inputs that the graph has, and no others.
using InputBuffers = std::map<std::string, InputBuffer, std::less<>>;

/// The memory that one thread reuses from image to image.
struct Workspace {
  Resizer resizer;
  Bitmap first = {};
  Bitmap second = {};
};

/// Consecutive rows of an image's embedding: from its own part of the engine's output, or from the separators.
struct Rows {
  int64_t first;
  int64_t count;
  bool areSeparators = false;
};

/// Immutable, so any number of threads may use it.
class Family {
 public:
  virtual ~Family() = default;

  virtual int64_t tokensPerUnit() const = 0;
  /// In units.
  virtual Limits limits() const = 0;
  /// Takes at most limits().most units. Throws for a size that the model's processor refuses.
  virtual Layout layOut(ImageSize size) const = 0;
  /// Of every input that the family can fill. A graph may have only some.
  virtual Shapes shapes(const Extent& extent) const = 0;

  /// Writes the inputs that depend on one image alone. `firstUnit` is its place in the run.
  virtual void writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                          Workspace& workspace) const = 0;
  /// Writes the other inputs of a run.
  virtual void writeTables(std::span<const Layout> /*layouts*/, const InputBuffers& /*inputs*/) const {}

  virtual std::vector<Rows> arrange(const Layout& layout, int64_t rowsPerUnit) const {
    return {{0, layout.units * rowsPerUnit}};
  }
  /// Learned rows that `arrange` puts among the engine's.
  virtual Tensor separators() const { return {}; }
  /// The files besides the JSON ones that must go with the engine.
  virtual std::vector<std::string> extraFiles() const { return {}; }

  Extent largest() const { return {limits().most, limits().most, limits().most}; }
  /// One image of the size that engines are tuned for.
  Extent typical() const { return Extent() += layOut({448, 448}); }
};

struct FamilyEntry {
  std::string_view title;
  /// The values of `model_type` that name it, each of which may also end in "_vision" or "_vision_model".
  std::vector<std::string_view> modelTypes;
  std::unique_ptr<Family> (*make)(const Model& model);
  /// Whether its checkpoints differ so much that the image processor's settings have no usable default.
  bool needsProcessor = false;
};

/// Throws, listing the known types, if the configuration names none of them.
const FamilyEntry& findFamily(const Model& model);

/// The shapes of the graph's own inputs. Throws for an input that the family can't fill.
Shapes inputShapes(const Family& family, const std::vector<TensorInfo>& inputs, const Extent& extent);

inline int64_t divideUp(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }

std::unique_ptr<Family> makeQwen2Vl(const Model& model);
std::unique_ptr<Family> makeQwen25Vl(const Model& model);
std::unique_ptr<Family> makeQwen3Vl(const Model& model);
std::unique_ptr<Family> makeInternVl(const Model& model);
std::unique_ptr<Family> makePhi4Mm(const Model& model);
std::unique_ptr<Family> makeSmolVlm(const Model& model);
std::unique_ptr<Family> makeClip(const Model& model);
std::unique_ptr<Family> makeSiglip(const Model& model);
std::unique_ptr<Family> makeDinov2(const Model& model);
std::unique_ptr<Family> makeVit(const Model& model);
std::unique_ptr<Family> makeLlava(const Model& model);
std::unique_ptr<Family> makeGemma3(const Model& model);

}  // namespace tenon::visual
