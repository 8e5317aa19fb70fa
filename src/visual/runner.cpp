// VisualRunner: a pipeline from images to embeddings. While the device runs one batch, the pool writes the next ones
// into pinned memory, and the caller's thread uploads the next and fetches the last, on a stream of their own.
#include <algorithm>

#include "tenon/visual_builder.h"
#include "visual/folder.h"
#include "visual/image/source.h"
#include "visual/prefetcher.h"
#include "visual/request.h"

namespace tenon {
namespace {

using namespace visual;

/// An output of the engine, seen as rows.
struct Output {
  size_t rowBytes() const { return width * sizeOf(type); }

  std::string name;
  DataType type;
  int64_t rowsPerUnit;
  int64_t width;
};

/// The memory of one batch. Two take turns.
struct Slot {
  std::vector<HostBuffer> staging;
  InputBuffers views;
  std::vector<DeviceBuffer> inputs;
  std::vector<DeviceBuffer> outputs;
};

/// Where one output of a whole request goes.
struct Result {
  DeviceTensor tensor;
  /// If so, its buffer belongs to the CPU, whatever the engine's device.
  bool isOnHost;
};

Model openModel(const std::filesystem::path& folder) {
  Model model(folder);
  if (!model.config.has("builder_config")) {
    fail("'{}' has no 'builder_config', so this is no engine folder; 'tenon visual-build' makes one",
         model.config.file());
  }
  const Settings recorded = model.config.section("builder_config");
  withContext(fmt::format("'{}'", model.config.file()), [&] {
    const auto config = VisualBuilderConfig::fromJson(recorded.json());
    model.setLimits({config.minImageTokens, config.maxImageTokensPerImage, config.maxImageTokens});
  });
  if (const FamilyEntry& entry = findFamily(model); entry.needsProcessor && model.processor.isEmpty()) {
    fail("'{}' is missing or empty, but {} needs it; copy the checkpoint's there", model.processor.file(), entry.title);
  }
  return model;
}

std::unique_ptr<Family> familyOf(Model model, const Engine& engine) {
  model.inputs = engine.inputs();
  std::unique_ptr<Family> family = findFamily(model).make(model);
  const std::vector<Profile>& profiles = engine.config().profiles;
  if (profiles.empty() || profiles[0].max != inputShapes(*family, model.inputs, family->largest())) {
    fail("the engine was not built for the limits and sizes in '{}'; build the folder again", model.config.file());
  }
  return family;
}

/// Has the system supply pages now, on one of many threads, and not later on the one that feeds the device.
void touchPages(const DeviceBuffer& memory) {
  constexpr size_t smallestPage = 4096;
  for (size_t at = 0; at < memory.size(); at += smallestPage) static_cast<std::byte*>(memory.data())[at] = {};
}

/// `convert` gives the caller's form of a result.
template <typename Matrix, typename Convert>
BasicEmbeddings<Matrix> embeddingsOf(const Request& request, const std::vector<Output>& outputs,
                                     const std::vector<Result>& results, const Convert& convert) {
  BasicEmbeddings<Matrix> embeddings{request.images, convert(results[0].tensor), {}};
  for (size_t k = 1; k < outputs.size(); ++k) embeddings.others.emplace(outputs[k].name, convert(results[k].tensor));
  return embeddings;
}

}  // namespace

class VisualRunner::State {
 public:
  State(const Model& model, const VisualRunnerOptions& options)
      : engine(Engine::load(fileIn(model.folder, engineFile), options.runtime)),
        family_(familyOf(model, engine)),
        maxPixels_(options.maxPixels),
        resizeLike_(options.resizeLike),
        pool_(options.runtime.cpuThreads),
        context_(engine.createContext()),
        computing_(engine.device()),
        copying_(engine.device()),
        separators_(engine.device(), 0) {
    measureOutputs();
    uploadSeparators();
    for (Slot& slot : slots_) allocate(slot);
    kept_.assign(outputs.size(), DeviceBuffer(engine.device(), 0));
  }

  Request plan(const std::vector<ImageSource>& sources) {
    return {sources, *family_, outputs[0].rowsPerUnit, maxPixels_, pool_};
  }

  std::vector<Result> run(const Request& request, bool toHost) {
    std::vector<Result> results;
    for (size_t k = 0; k < outputs.size(); ++k) {
      const int64_t rows = k == 0 ? request.tokens : request.units * outputs[k].rowsPerUnit;
      const size_t bytes = rows * outputs[k].rowBytes();
      if (!toHost && bytes > kept_[k].size()) {
        kept_[k] = DeviceBuffer(engine.device(), std::max(bytes, kept_[k].size() * 3 / 2));
      }
      const DeviceBuffer memory = toHost ? DeviceBuffer(Device::cpu(), bytes) : kept_[k].slice(0, bytes);
      results.push_back({{outputs[k].type, {rows, outputs[k].width}, memory}, toHost});
    }
    try {
      stream(request, results);
    } catch (...) {
      // The next request must not meet a run of this one.
      computing_.synchronize();
      throw;
    }
    return results;
  }

  Engine engine;
  /// The first is the embedding.
  std::vector<Output> outputs;

 private:
  void setShapes(const Extent& extent) {
    for (const auto& [name, shape] : inputShapes(*family_, engine.inputs(), extent))
      context_.setInputShape(name, shape);
  }

  void measureOutputs() {
    const Extent extent = family_->typical();
    setShapes(extent);
    for (const TensorInfo& output : engine.outputs()) {
      Shape rows = context_.shape(output.name);
      const int64_t width = rows.size() < 2 ? 1 : rows.back();
      if (rows.size() >= 2) rows.pop_back();
      // Some exports drop blank tiles, which makes their row count depend on data. No tile of an image is blank.
      const bool isKnown = std::ranges::count(rows, -1) == 0;
      const int64_t count = isKnown ? elementCount(rows) : extent.units * family_->tokensPerUnit();
      if (width < 0 || count % extent.units != 0) fail("output '{}' does not grow with the images", output.name);
      outputs.push_back({output.name, output.type, count / extent.units, width});
    }
    if (outputs.empty()) fail("the engine has no output");
    // An export may list its deepstack features first.
    if (const auto named = std::ranges::find(outputs, "output", &Output::name); named != outputs.end()) {
      std::rotate(outputs.begin(), named, named + 1);
    }
  }

  void uploadSeparators() {
    const Tensor rows = family_->separators().converted(outputs[0].type);
    if (rows.size() == 0) return;
    if (rows.shape().back() != outputs[0].width) {
      fail("the separators in '{}' have {} values, but a token has {}", family_->extraFiles().at(0),
           rows.shape().back(), outputs[0].width);
    }
    separators_ = DeviceBuffer(engine.device(), rows.byteSize());
    separators_.upload(rows.data(), rows.byteSize(), copying_.handle());
  }

  void allocate(Slot& slot) {
    const Shapes& largest = engine.config().profiles[0].max;
    for (const auto& [name, type, shape] : engine.inputs()) {
      const size_t bytes = elementCount(largest.at(name)) * sizeOf(type);
      slot.views[name] = {type, static_cast<std::byte*>(slot.staging.emplace_back(engine.device(), bytes).data())};
      slot.inputs.emplace_back(engine.device(), bytes);
    }
    for (const Output& output : outputs) {
      slot.outputs.emplace_back(engine.device(), family_->limits().most * output.rowsPerUnit * output.rowBytes());
    }
  }

  Slot& slotOf(size_t batch) { return slots_[batch % slots_.size()]; }

  void stream(const Request& request, const std::vector<Result>& results) {
    std::vector<Workspace> workspaces;
    for (int worker = 0; worker < pool_.size(); ++worker) workspaces.push_back({Resizer(resizeLike_)});
    std::vector<Bitmap> bitmaps(pool_.size());
    std::vector<size_t> taskCounts;
    for (const Batch& batch : request.batches) taskCounts.push_back(batch.extent.images + 1);
    Prefetcher prefetcher(pool_, taskCounts, slots_.size(), [&](size_t index, size_t task, int worker) {
      const Batch& batch = request.batches[index];
      const InputBuffers& inputs = slotOf(index).views;
      if (task == 0) {
        return family_->writeTables(std::span(request.layouts).subspan(batch.firstImage, batch.extent.images), inputs);
      }
      const size_t image = batch.firstImage + task - 1;
      request.about(image, [&] {
        const Layout& layout = request.layouts[image];
        decode(request.sources[image], maxPixels_, bitmaps[worker], workspaces[worker].first);
        if (bitmaps[worker].size() != layout.original) fail("it changed while it was being read");
        family_->writeImage(bitmaps[worker], layout, request.firstUnits[image], inputs, workspaces[worker]);
      });
      if (!results[0].isOnHost) return;
      for (size_t k = 0; k < outputs.size(); ++k) touchPages(placeOf(request, batch, image, k, results[k]));
    });

    for (size_t index = 0; index <= request.batches.size(); ++index) {
      const bool hasNext = index < request.batches.size();
      if (hasNext) {
        prefetcher.await(index);
        upload(request.batches[index], slotOf(index));
        prefetcher.release();
      }
      if (index > 0) finish(request.batches[index - 1]);
      if (hasNext) start(request.batches[index], slotOf(index));
      if (index > 0) collect(request, request.batches[index - 1], slotOf(index - 1), results);
    }
  }

  void upload(const Batch& batch, Slot& slot) {
    const Shapes shapes = inputShapes(*family_, engine.inputs(), batch.extent);
    for (size_t k = 0; const TensorInfo& input : engine.inputs()) {
      const size_t bytes = elementCount(shapes.at(input.name)) * sizeOf(input.type);
      slot.inputs[k].upload(slot.staging[k].data(), bytes, copying_.handle());
      ++k;
    }
  }

  void start(const Batch& batch, const Slot& slot) {
    setShapes(batch.extent);
    for (size_t k = 0; const TensorInfo& input : engine.inputs())
      context_.setAddress(input.name, slot.inputs[k++].data());
    for (size_t k = 0; k < outputs.size(); ++k) {
      context_.setAddress(outputs[k].name, slot.outputs[k].data(), slot.outputs[k].size());
    }
    context_.enqueue(computing_.handle());
  }

  void finish(const Batch& batch) {
    context_.synchronize(computing_.handle());
    for (const Output& output : outputs) {
      const Shape shape = context_.shape(output.name);
      if (const int64_t rows = batch.extent.units * output.rowsPerUnit; elementCount(shape) != rows * output.width) {
        fail("output '{}' has shape {}, but the images need {} rows", output.name, toString(shape), rows);
      }
    }
  }

  /// One image's part of a result.
  DeviceBuffer placeOf(const Request& request, const Batch& batch, size_t image, size_t output,
                       const Result& result) const {
    const size_t rowBytes = outputs[output].rowBytes();
    const ImageInfo& info = request.images[image];
    if (output == 0) return result.tensor.buffer.slice(info.firstToken * rowBytes, info.tokens * rowBytes);
    const size_t unitBytes = outputs[output].rowsPerUnit * rowBytes;
    return result.tensor.buffer.slice((batch.firstUnit + request.firstUnits[image]) * unitBytes,
                                      request.layouts[image].units * unitBytes);
  }

  void collect(const Request& request, const Batch& batch, const Slot& slot, const std::vector<Result>& results) {
    for (size_t k = 0; k < outputs.size(); ++k) {
      const int64_t rowsPerUnit = outputs[k].rowsPerUnit;
      const size_t rowBytes = outputs[k].rowBytes();
      for (size_t image = batch.firstImage; image < batch.firstImage + batch.extent.images; ++image) {
        const Layout& layout = request.layouts[image];
        const DeviceBuffer place = placeOf(request, batch, image, k, results[k]);
        size_t filled = 0;
        for (const auto& [first, count, areSeparators] :
             k == 0 ? family_->arrange(layout, rowsPerUnit) : std::vector<Rows>{{0, layout.units * rowsPerUnit}}) {
          const size_t bytes = count * rowBytes;
          const DeviceBuffer from =
              areSeparators
                  ? separators_.slice(first * rowBytes, bytes)
                  : slot.outputs[k].slice((request.firstUnits[image] * rowsPerUnit + first) * rowBytes, bytes);
          DeviceBuffer to = place.slice(filled, bytes);
          if (results[k].isOnHost) {
            from.download(to.data(), bytes, copying_.handle());
          } else {
            to.copyFrom(from, copying_.handle());
          }
          filled += bytes;
        }
      }
    }
    copying_.synchronize();
  }

  std::unique_ptr<Family> family_;
  int64_t maxPixels_;
  ResizeLike resizeLike_;
  ThreadPool pool_;
  Context context_;
  Stream computing_;
  Stream copying_;
  DeviceBuffer separators_;
  std::array<Slot, 2> slots_;
  /// Holds the results that stay on the device, and only grows.
  std::vector<DeviceBuffer> kept_;
};

VisualRunner::VisualRunner(const std::filesystem::path& engineDir, const VisualRunnerOptions& options)
    : state_(std::make_unique<State>(openModel(engineDir), options)) {}
VisualRunner::VisualRunner(VisualRunner&&) noexcept = default;
VisualRunner& VisualRunner::operator=(VisualRunner&&) noexcept = default;
VisualRunner::~VisualRunner() = default;

Embeddings VisualRunner::embed(const std::vector<ImageSource>& images) {
  const Request request = state_->plan(images);
  return embeddingsOf<Tensor>(request, state_->outputs, state_->run(request, true), [](const DeviceTensor& result) {
    return Tensor::borrow(result.type, result.shape, result.buffer.data(),
                          std::make_shared<DeviceBuffer>(result.buffer));
  });
}

DeviceEmbeddings VisualRunner::embedOnDevice(const std::vector<ImageSource>& images) {
  const Request request = state_->plan(images);
  return embeddingsOf<DeviceTensor>(request, state_->outputs, state_->run(request, false), std::identity());
}

std::vector<ImageInfo> VisualRunner::describe(const std::vector<ImageSource>& images) {
  return state_->plan(images).images;
}

const Engine& VisualRunner::engine() const { return state_->engine; }

}  // namespace tenon
