// A context's public methods: they check what the caller gives, and leave the rest to the executor.
#include <algorithm>

#include "engine/context_state.h"

namespace tenon {
namespace {

/// Kernels read and write 16 bytes at a time.
constexpr uintptr_t gpuAlignment = 16;

struct Located {
  bool isInput;
  size_t index;
};

Located locate(const Engine::State& engine, std::string_view name) {
  const std::vector<TensorInfo>& inputs = engine.inputs->inputs();
  for (const auto* tensors : {&inputs, &engine.outputs}) {
    const auto found = std::ranges::find(*tensors, name, &TensorInfo::name);
    if (found != tensors->end()) return {tensors == &inputs, static_cast<size_t>(found - tensors->begin())};
  }
  fail("the model has no tensor '{}'; its inputs are {} and its outputs are {}", name, engine::listNames(inputs),
       engine::listNames(engine.outputs));
}

std::optional<sym::Bindings> largestSizes(const engine::InputRules& rules, size_t profile) {
  rules.expectProfile(profile);
  return rules.largest(profile);
}

}  // namespace

Context::State::State(std::shared_ptr<const Engine::State> shared, size_t profile)
    : engine(std::move(shared)),
      profile(profile),
      executor(*engine, largestSizes(*engine->inputs, profile)),
      inputs(engine->plan.inputs.size()),
      outputs(engine->plan.outputs.size()),
      staging(inputs.size()) {
  for (const plan::Port& input : engine->plan.inputs) shapes.push_back(sym::toShape(input.shape));
}

void Context::State::setShape(size_t input, const Shape& shape) {
  if (shapes[input] == shape) return;
  engine->inputs->check(input, shape, profile);
  shapes[input] = shape;
  sizes_.reset();
  hasRun = false;
}

sym::Bindings& Context::State::sizes() {
  if (sizes_) return *sizes_;
  std::vector<Shape> known;
  for (const std::optional<Shape>& shape : shapes) {
    if (!shape) {
      fail("input '{}' has the dynamic shape {}, which has not been set", engine->inputs->inputs()[known.size()].name,
           sym::toString(engine->plan.inputs[known.size()].shape));
    }
    known.push_back(*shape);
  }
  sym::Bindings bound = engine->inputs->bind(known);
  engine::Executor::check(engine->plan.stages[0], bound);
  return sizes_.emplace(std::move(bound));
}

void Context::State::enqueue(std::span<const engine::Destination> from, std::span<const engine::Destination> to,
                             StreamHandle on, std::vector<KernelInfo>* times) {
  sym::Bindings& current = sizes();
  for (size_t k = 0; k < from.size(); ++k) {
    const size_t bytes = plan::byteSize(engine->plan.buffers[engine->plan.inputs[k].buffer], current);
    const std::string& name = engine->inputs->inputs()[k].name;
    if (from[k].address == nullptr && bytes > 0) fail("input '{}' has no address", name);
    if (from[k].capacity && bytes > *from[k].capacity)
      fail("input '{}' has {} bytes, but its address has room for {}", name, bytes, *from[k].capacity);
  }
  hasRun = false;
  executor.run(current, from, to, on, times);
  hasRun = true;
}

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) {
  const Engine::State& engine = *state_->engine;
  const std::vector<TensorInfo>& expected = engine.inputs->inputs();
  for (const auto& [name, tensor] : inputs) {
    const size_t input = engine.inputs->indexOf(name);
    if (tensor.type() != expected[input].type) {
      fail("input '{}' has type {}, but the model takes {}", name, nameOf(tensor.type()), nameOf(expected[input].type));
    }
    state_->setShape(input, tensor.shape());
  }
  plan::Driver& driver = engine.backend->driver();
  if (state_->stream == nullptr) state_->stream = driver.createStream();
  StreamHandle stream = state_->stream.get();

  std::vector<Tensor> aligned;
  std::vector<engine::Destination> sources;
  for (const TensorInfo& input : expected) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end())
      fail("input '{}' is missing; the model's inputs are {}", input.name, engine::listNames(expected));
    const Tensor& tensor = aligned.emplace_back(given->second.aligned());
    void* address = const_cast<void*>(tensor.data());
    if (!driver.isHost()) {
      address = state_->staging[sources.size()].reserve(driver, tensor.byteSize());
      driver.upload(address, tensor.data(), tensor.byteSize(), stream);
    }
    sources.push_back({address, {}});
  }
  state_->enqueue(sources, std::vector<engine::Destination>(engine.outputs.size()), stream);
  synchronize(stream);

  Tensors outputs;
  for (size_t k = 0; k < engine.outputs.size(); ++k) {
    const plan::Port& port = engine.plan.outputs[k];
    Tensor tensor(engine.outputs[k].type, sym::evaluate(port.shape, state_->sizes()));
    driver.download(tensor.mutableData(), state_->executor.addressOf(port.buffer), tensor.byteSize(), stream);
    outputs.emplace(engine.outputs[k].name, std::move(tensor));
  }
  return outputs;
}

void Context::setInputShape(std::string_view name, const Shape& shape) {
  state_->setShape(state_->engine->inputs->indexOf(name), shape);
}

Shape Context::shape(std::string_view name) {
  const Engine::State& engine = *state_->engine;
  const auto [isInput, index] = locate(engine, name);
  if (isInput && state_->shapes[index]) return *state_->shapes[index];
  const sym::Bindings& sizes = state_->sizes();
  Shape shape;
  for (const sym::Expr& size : engine.plan.outputs[index].shape) {
    shape.push_back(state_->hasRun || size.symbolCount() <= engine.inputs->inputSymbolCount() ? size.evaluate(sizes)
                                                                                              : -1);
  }
  return shape;
}

void Context::setAddress(std::string_view name, const void* address, std::optional<size_t> capacity) {
  const Engine::State& engine = *state_->engine;
  const auto [isInput, index] = locate(engine, name);
  const DataType type = (isInput ? engine.inputs->inputs() : engine.outputs)[index].type;
  const uintptr_t alignment = engine.backend->driver().isHost() ? sizeOf(type) : gpuAlignment;
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0)
    fail("the address of '{}' is {}, but must be a multiple of {}", name, address, alignment);
  (isInput ? state_->inputs : state_->outputs)[index] = {const_cast<void*>(address), capacity};
}

void* Context::address(std::string_view name) const {
  const auto [isInput, index] = locate(*state_->engine, name);
  return isInput ? state_->inputs[index].address
                 : state_->executor.addressOf(state_->engine->plan.outputs[index].buffer);
}

void Context::enqueue(StreamHandle stream) { state_->enqueue(state_->inputs, state_->outputs, stream); }

void Context::synchronize(StreamHandle stream) {
  state_->engine->backend->driver().synchronize(stream);
  state_->executor.reportFaults();
}

size_t Context::workingBytes() {
  return state_->executor.arenaOf(state_->engine->plan.stages[0], state_->sizes()).bytes;
}

std::vector<KernelInfo> Context::kernels() {
  sym::Bindings sizes = state_->engine->inputs->typical(state_->profile);
  std::copy_n(state_->sizes().begin(), state_->hasRun ? sizes.size() : state_->engine->inputs->inputSymbolCount(),
              sizes.begin());
  std::vector<KernelInfo> kernels;
  plan::forEachStage(state_->engine->plan.stages, [&](const plan::Stage& stage) {
    std::ranges::move(state_->executor.describe(stage, sizes), std::back_inserter(kernels));
  });
  return kernels;
}

std::vector<KernelInfo> Context::profile(StreamHandle stream) {
  std::vector<KernelInfo> kernels;
  state_->enqueue(state_->inputs, state_->outputs, stream, &kernels);
  return kernels;
}

}  // namespace tenon
