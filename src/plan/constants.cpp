#include "plan/constants.h"

#include <algorithm>

#include "plan/memory.h"
#include "support/files.h"

namespace tenon::plan {

Constants::Constants(const Plan& plan, Backend& backend, std::span<const std::shared_ptr<Kernel>> preparation)
    : plan_(plan),
      driver_(backend.driver()),
      addresses_(plan.buffers.size()),
      owners_(plan.buffers.size()),
      readers_(plan.buffers.size()) {
  const auto countReaders = [&](const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      for (const Slot& slot : step.slots) ++readers_[slot.buffer];
    }
  };
  forEachStage(plan.stages, [&](const Stage& stage) {
    countReaders(stage.steps);
    if (const auto* binding = std::get_if<Binding>(&stage.ending)) ++readers_[binding->buffer];
    if (const auto* loop = std::get_if<Loop>(&stage.ending)) {
      for (const Loop::Carried& carried : loop->carried) ++readers_[carried.initial];
    }
  });
  const std::vector<size_t> lasting = readers_;
  countReaders(plan.preparation);

  const std::shared_ptr<void> stream = driver_.createStream();
  const std::shared_ptr<void> faultWord = driver_.allocateShared(sizeof(int32_t));
  auto* fault = new (faultWord.get()) int32_t(0);
  for (size_t k = 0; k < preparation.size(); ++k) {
    const Step& step = plan.preparation[k];
    for (const Slot& slot : step.slots) materialize(slot.buffer);
    preparation[k]->prepare(addresses_);
    const Kernel* kernel = preparation[k].get();
    driver_.synchronize(nullptr);
    backend.bind({&kernel, 1}, {})->run(addresses_, fault, stream.get());
    driver_.synchronize(stream.get());
    if (*fault != 0) failOnIndex(step);
    for (const Slot& slot : step.slots) dropReader(slot.buffer);
  }
  for (size_t buffer = 0; buffer < lasting.size(); ++buffer) {
    if (lasting[buffer] == 0 || !plan.buffers[buffer].isConstant()) continue;
    materialize(buffer);
    bytes_ += byteSize(plan.buffers[buffer], {});
  }
  driver_.synchronize(nullptr);
}

void Constants::materialize(size_t buffer) {
  if (owners_[buffer] != nullptr) return;
  const Buffer& described = plan_.buffers[buffer];
  const Tensor& weight = described.weight;
  if (described.role == Buffer::Role::Weight && driver_.isHost()) {
    const auto kept = std::make_shared<Tensor>(weight.aligned());
    owners_[buffer] = kept;
    addresses_[buffer] = const_cast<void*>(kept->data());
    return;
  }
  const std::shared_ptr<void> memory = driver_.allocate(byteSize(described, {}));
  owners_[buffer] = memory;
  addresses_[buffer] = memory.get();
  if (described.role == Buffer::Role::Weight) {
    driver_.upload(memory.get(), weight.data(), weight.byteSize(), nullptr);
    releasePages(weight.data(), weight.byteSize());
  }
}

void Constants::dropReader(size_t buffer) {
  if (--readers_[buffer] > 0) return;
  const Tensor& weight = plan_.buffers[buffer].weight;
  releasePages(weight.data(), weight.byteSize());
  owners_[buffer] = nullptr;
  addresses_[buffer] = nullptr;
}

void Constants::share(const Step& step, std::span<const std::shared_ptr<Kernel>> kernels) {
  std::vector<size_t> copies(step.slots.size());
  for (const auto& kernel : kernels) {
    for (const int slot : kernel->prepare(addresses_)) ++copies[slot];
  }
  for (size_t slot = 0; slot < copies.size(); ++slot) {
    if (copies[slot] == kernels.size()) dropReader(step.slots[slot].buffer);
  }
}

}  // namespace tenon::plan
