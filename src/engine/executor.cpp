#include "engine/executor.h"

#include <fmt/args.h>

#include <algorithm>
#include <utility>

#include "plan/work.h"

namespace tenon::engine {
namespace {

/// How many shapes of a stage keep their launch lists and graphs.
constexpr size_t instanceLimit = 32;

}  // namespace

std::byte* GrowingBuffer::reserve(plan::Driver& driver, size_t bytes) {
  if (memory_ == nullptr || bytes > bytes_) {
    // A little to spare, so that slowly growing shapes don't allocate at every step.
    const size_t grown = std::max(bytes, bytes_ + bytes_ / 4);
    memory_ = nullptr;
    bytes_ = 0;
    memory_ = driver.allocate(grown);
    bytes_ = grown;
  }
  return static_cast<std::byte*>(memory_.get());
}

Executor::Executor(const Engine::State& engine, std::optional<sym::Bindings> largest)
    : engine_(engine),
      driver_(engine.backend->driver()),
      largest_(std::move(largest)),
      addresses_(engine.constants->addresses()),
      stages_(engine.plan.stageCount),
      outputs_(engine.plan.outputs.size()),
      faults_(driver_.allocateShared(stages_.size() * sizeof(int32_t))) {
  plan::forEachStage(engine.plan.stages, [&](const plan::Stage& stage) {
    *faultOf(stage) = 0;
    for (const plan::Step& step : stage.steps) {
      for (const plan::Slot& slot : step.slots) {
        const plan::Buffer& buffer = engine.plan.buffers[slot.buffer];
        if (slot.isWritten && buffer.role == plan::Buffer::Role::Output)
          stages_[stage.id].outputs.push_back(buffer.index);
        if (slot.isWritten && buffer.role == plan::Buffer::Role::Iterated)
          stages_[stage.id].iterated.push_back(slot.buffer);
      }
    }
  });
}

void Executor::run(sym::Bindings& sizes, std::span<const Destination> inputs, std::span<const Destination> outputs,
                   StreamHandle stream, std::vector<KernelInfo>* profile) {
  for (size_t k = 0; k < inputs.size(); ++k) addresses_[engine_.plan.inputs[k].buffer] = inputs[k].address;
  std::fill(sizes.begin() + engine_.inputs->inputSymbolCount(), sizes.end(), 0);
  runStages(engine_.plan.stages, {sizes, outputs, stream, profile});
}

void Executor::runStages(const std::vector<plan::Stage>& stages, const Run& run) {
  for (const plan::Stage& stage : stages) {
    const Instance& instance = instantiate(stage, run.sizes);
    std::byte* arena = stages_[stage.id].memory.reserve(driver_, instance.arena.bytes);
    for (size_t k = 0; const plan::Lifetime& lifetime : engine_.lifetimes[stage.id]) {
      addresses_[lifetime.buffer] = arena + instance.arena.offsets[k++];
    }
    for (const size_t output : stages_[stage.id].outputs) placeOutput(output, run);
    for (const size_t buffer : stages_[stage.id].iterated) placeIterated(buffer, run);
    if (run.profile != nullptr) {
      instance.launches->run(addresses_, faultOf(stage), run.stream);
      const auto times =
          plan::timeEach(*engine_.backend, kernelsOf(stage, run.sizes), run.sizes, addresses_, run.stream);
      for (size_t k = 0; KernelInfo & kernel : describe(stage, run.sizes)) {
        const plan::Peak peak = driver_.peak(stage.steps[k].slots[0].type);
        kernel.milliseconds = times[k++];
        if (peak.flopsPerSecond > 0) kernel.limitMilliseconds = 1e3 * kernel.flops / peak.flopsPerSecond;
        if (peak.bytesPerSecond > 0)
          kernel.limitMilliseconds = std::max(kernel.limitMilliseconds, 1e3 * kernel.bytes / peak.bytesPerSecond);
        run.profile->push_back(std::move(kernel));
      }
    }
    instance.launches->run(addresses_, faultOf(stage), run.stream);
    if (const auto* binding = std::get_if<plan::Binding>(&stage.ending)) read(*binding, run);
    if (const auto* branch = std::get_if<plan::Branch>(&stage.ending)) follow(*branch, run);
    if (const auto* loop = std::get_if<plan::Loop>(&stage.ending)) iterate(*loop, run);
  }
}

Executor::Instance& Executor::instantiate(const plan::Stage& stage, const sym::Bindings& sizes) {
  StageState& state = stages_[stage.id];
  std::list<Instance>& instances = state.instances;
  if (const auto known = std::ranges::find(instances, sizes, &Instance::sizes); known != instances.end()) {
    instances.splice(instances.begin(), instances, known);
    return instances.front();
  }
  check(stage, sizes);
  if (stage.id == 0 && instances.empty() && largest_) state.memory.reserve(driver_, arenaOf(stage, *largest_).bytes);
  instances.push_front({sizes, arenaOf(stage, sizes), engine_.backend->bind(kernelsOf(stage, sizes), sizes)});
  if (instances.size() > instanceLimit) instances.pop_back();
  return instances.front();
}

void Executor::check(const plan::Stage& stage, const sym::Bindings& sizes) {
  for (const ir::Check& check : stage.checks) {
    if (check.condition.evaluate(sizes) == 1) continue;
    fmt::dynamic_format_arg_store<fmt::format_context> details;
    for (const sym::Dims& detail : check.details) {
      const Shape values = sym::evaluate(detail, sizes);
      details.push_back(values.size() == 1 ? std::to_string(values[0]) : toString(values));
    }
    throw Error(fmt::vformat(check.message, details));
  }
}

plan::Arena Executor::arenaOf(const plan::Stage& stage, const sym::Bindings& sizes) const {
  const std::vector<plan::Lifetime>& lifetimes = engine_.lifetimes[stage.id];
  std::vector<size_t> bytes;
  bytes.reserve(lifetimes.size());
  for (const plan::Lifetime& lifetime : lifetimes)
    bytes.push_back(plan::byteSize(engine_.plan.buffers[lifetime.buffer], sizes));
  return plan::planArena(lifetimes, bytes);
}

std::vector<const plan::Kernel*> Executor::kernelsOf(const plan::Stage& stage, const sym::Bindings& sizes) const {
  std::vector<const plan::Kernel*> kernels;
  for (const auto& [table, variants] : engine_.variants[stage.id]) {
    const size_t entry =
        table->size() == 1 ? 0 : plan::nearestEntry(*table, plan::positionCount(stage.steps[kernels.size()], sizes));
    kernels.push_back(variants[entry].get());
  }
  return kernels;
}

std::vector<KernelInfo> Executor::describe(const plan::Stage& stage, const sym::Bindings& sizes) const {
  std::vector<KernelInfo> kernels;
  for (const plan::Step& step : stage.steps) {
    const plan::TacticTable& table = *engine_.variants[stage.id][kernels.size()].table;
    const auto entry =
        std::next(table.begin(), static_cast<ptrdiff_t>(plan::nearestEntry(table, plan::positionCount(step, sizes))));
    plan::Work work = plan::workOf(step, sizes);
    kernels.push_back({std::string(plan::kindOf(step)), std::move(work.problem), entry->second, step.origins,
                       work.flops, work.bytes});
  }
  return kernels;
}

void Executor::placeOutput(size_t output, const Run& run) {
  const size_t buffer = engine_.plan.outputs[output].buffer;
  const plan::Buffer& described = engine_.plan.buffers[buffer];
  const size_t bytes = plan::byteSize(described, run.sizes);
  const auto& [address, capacity] = run.outputs[output];
  const std::string& name = engine_.outputs[output].name;
  if (address != nullptr && capacity && bytes > *capacity)
    fail("output '{}' needs {} bytes, but its address has room for {}", name, bytes, *capacity);
  if (address != nullptr && !capacity && described.elements.symbolCount() > engine_.inputs->inputSymbolCount()) {
    fail("the size of output '{}' depends on data, so its address needs a capacity; or leave the address unset", name);
  }
  addresses_[buffer] = address != nullptr ? address : outputs_[output].reserve(driver_, bytes);
}

void Executor::read(const plan::Binding& binding, const Run& run) {
  std::vector<int64_t> values(binding.symbols.size());
  driver_.download(values.data(), addresses_[binding.buffer], values.size() * sizeof(int64_t), run.stream);
  for (size_t k = 0; k < values.size(); ++k) {
    const sym::Expr& symbol = binding.symbols[k];
    const sym::Range range = symbol.range();
    if (values[k] < range.min || values[k] > range.max) {
      fail("{} is {}, but must be from {} to {}", symbol.toString(), values[k], range.min, range.max);
    }
    if (!symbol.constant()) run.sizes[symbol.id()] = values[k];
  }
}

void Executor::follow(const plan::Branch& branch, const Run& run) {
  const plan::Block& block = branch.condition.evaluate(run.sizes) != 0 ? branch.whenTrue : branch.whenFalse;
  runStages(block.stages, run);
  for (size_t k = 0; k < branch.results.size(); ++k) {
    addresses_[branch.results[k]] = addresses_[block.results[k]];
    for (size_t axis = 0; const sym::Expr& size : branch.shapes[k]) {
      if (size.kind() == sym::Kind::Symbol) run.sizes[size.id()] = block.shapes[k][axis].evaluate(run.sizes);
      ++axis;
    }
  }
}

void Executor::reportFaults() {
  const plan::Step* first = nullptr;
  plan::forEachStage(engine_.plan.stages, [&](const plan::Stage& stage) {
    const int32_t fault = std::exchange(*faultOf(stage), 0);
    if (fault != 0 && first == nullptr) first = &stage.steps.at(fault - 1);
  });
  if (first != nullptr) plan::failOnIndex(*first);
}

}  // namespace tenon::engine
