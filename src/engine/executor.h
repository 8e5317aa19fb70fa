// Runs an engine's stages: finds each one's launch list and memory for the current sizes, and follows the control flow.
#pragma once

#include <array>
#include <list>

#include "engine/engine_state.h"

namespace tenon::engine {

/// Device memory that only grows.
class GrowingBuffer {
 public:
  /// The contents are lost if it grows.
  std::byte* reserve(plan::Driver& driver, size_t bytes);
  /// Keeps the first `kept` bytes, and to do so waits for the stream if it grows.
  std::byte* extend(plan::Driver& driver, size_t bytes, size_t kept, StreamHandle stream);

 private:
  std::shared_ptr<void> memory_;
  size_t bytes_ = 0;
};

/// Where the caller wants an input or an output. An output with no address goes into the executor's own memory.
struct Destination {
  void* address = nullptr;
  std::optional<size_t> capacity;
};

class Executor {
 public:
  /// `largest` are sizes to reserve memory for, so that its address never changes.
  Executor(const Engine::State& engine, std::optional<sym::Bindings> largest);

  /// `sizes` gains the values that depend on data. With `profile`, it also times each kernel.
  void run(sym::Bindings& sizes, std::span<const Destination> inputs, std::span<const Destination> outputs,
           StreamHandle stream, std::vector<KernelInfo>* profile);

  /// Where the last run had a buffer.
  void* addressOf(size_t buffer) const { return addresses_[buffer]; }

  /// Throws for a kernel that met an index out of range. The stream must be idle.
  void reportFaults();

  /// Throws the first of the stage's checks that fails.
  static void check(const plan::Stage& stage, const sym::Bindings& sizes);

  plan::Arena arenaOf(const plan::Stage& stage, const sym::Bindings& sizes) const;
  std::vector<KernelInfo> describe(const plan::Stage& stage, const sym::Bindings& sizes) const;

 private:
  /// A stage at one set of sizes.
  struct Instance {
    sym::Bindings sizes;
    plan::Arena arena;
    std::unique_ptr<plan::LaunchList> launches;
  };

  struct StageState {
    /// The most recently used first.
    std::list<Instance> instances;
    GrowingBuffer memory;
    /// The plan's outputs that the stage writes.
    std::vector<size_t> outputs;
    /// And the Iterated buffers.
    std::vector<size_t> iterated;
  };

  /// Where the iterations of a loop put one of their results.
  struct IteratedState {
    /// A carried value takes turns between the two. The first alone holds rows.
    std::array<GrowingBuffer, 2> memory;
    int64_t iteration = 0;
    /// For a result that becomes rows: its shape, which must stay what it first was.
    const sym::Dims* rowShape = nullptr;
    Shape firstShape;
    const plan::Loop* loop = nullptr;
  };

  struct Run {
    sym::Bindings& sizes;
    std::span<const Destination> outputs;
    StreamHandle stream;
    std::vector<KernelInfo>* profile;
  };

  void runStages(const std::vector<plan::Stage>& stages, const Run& run);
  Instance& instantiate(const plan::Stage& stage, const sym::Bindings& sizes);
  std::vector<const plan::Kernel*> kernelsOf(const plan::Stage& stage, const sym::Bindings& sizes) const;
  void placeOutput(size_t output, const Run& run);
  void read(const plan::Binding& binding, const Run& run);
  void follow(const plan::Branch& branch, const Run& run);
  void iterate(const plan::Loop& loop, const Run& run);
  void placeIterated(size_t buffer, const Run& run);
  int32_t* faultOf(const plan::Stage& stage) const { return static_cast<int32_t*>(faults_.get()) + stage.id; }

  const Engine::State& engine_;
  plan::Driver& driver_;
  std::optional<sym::Bindings> largest_;
  std::vector<void*> addresses_;
  std::vector<StageState> stages_;
  std::vector<GrowingBuffer> outputs_;
  /// By buffer number.
  std::map<size_t, IteratedState> iterated_;
  std::shared_ptr<void> faults_;
};

}  // namespace tenon::engine
