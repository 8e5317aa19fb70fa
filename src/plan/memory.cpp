#include "plan/memory.h"

#include <algorithm>
#include <map>
#include <queue>

namespace tenon::plan {
namespace {

constexpr size_t forever = SIZE_MAX;

/// Hands out the smallest gap that fits, and grows at the end when none does.
class Gaps {
 public:
  size_t take(size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      give(end_, bytes);
      best = std::prev(gaps_.end());
      end_ = best->first + (best->second = bytes);
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_.emplace(offset + bytes, size - bytes);
    return offset;
  }

  void give(size_t offset, size_t bytes) {
    if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap == gaps_.begin()) return;
    if (auto& [start, size] = *std::prev(gap); start + size == offset) {
      size += bytes;
      gaps_.erase(gap);
    }
  }

  size_t end() const { return end_; }

 private:
  std::map<size_t, size_t> gaps_;
  size_t end_ = 0;
};

/// The buffers that the step reads only at the very place where it then writes, as it does a residual stream.
std::vector<size_t> updatedInPlace(const Step& step, size_t written) {
  const std::vector<Instruction>& instructions = step.program.instructions;
  const bool oneStore = std::ranges::count(instructions, Instruction::Kind::Store, &Instruction::kind) == 1;
  if (!oneStore || step.program.innerAxes != 0 || step.slots[instructions.back().slot].buffer != written) return {};
  const Instruction& store = instructions.back();
  std::vector<size_t> buffers;
  for (const Instruction& load : instructions) {
    if (load.kind != Instruction::Kind::Load || !load.operands.empty() || load.expr != store.expr) continue;
    const Slot& slot = step.slots[load.slot];
    const auto reads = std::ranges::count(instructions, load.slot, &Instruction::slot) +
                       std::ranges::count(step.operands, load.slot, &Operand::slot);
    if (reads == 1 && slot.type == store.type && slot.elements == step.slots[store.slot].elements)
      buffers.push_back(slot.buffer);
  }
  return buffers;
}

}  // namespace

std::vector<std::vector<Lifetime>> findLifetimes(const Plan& plan, const Target& target) {
  std::vector<std::vector<Lifetime>> lifetimes(plan.stageCount);
  struct Home {
    size_t stage;
    size_t position;
  };
  std::vector<std::optional<Home>> homes(plan.buffers.size());
  const auto touch = [&](size_t buffer, size_t stage, size_t step) {
    if (plan.buffers[buffer].role != Buffer::Role::Temporary) return;
    std::optional<Home>& home = homes[buffer];
    if (!home) {
      home = {stage, lifetimes[stage].size()};
      lifetimes[stage].push_back({buffer, step, step});
    }
    size_t& last = lifetimes[home->stage][home->position].last;
    last = home->stage == stage ? std::max(last, step) : forever;
  };
  forEachStage(plan.stages, [&](const Stage& stage) {
    for (size_t step = 0; step < stage.steps.size(); ++step) {
      for (const Slot& slot : stage.steps[step].slots) touch(slot.buffer, stage.id, step);
    }
  });
  forEachStage(plan.stages, [&](const Stage& stage) {
    if (const auto* binding = std::get_if<Binding>(&stage.ending)) touch(binding->buffer, stage.id, forever);
    if (const auto* loop = std::get_if<Loop>(&stage.ending)) {
      for (const Loop::Carried& carried : loop->carried) touch(carried.initial, stage.id, forever);
    }
    if (const auto* branch = std::get_if<Branch>(&stage.ending)) {
      for (const Block* block : {&branch->whenTrue, &branch->whenFalse}) {
        for (const size_t result : block->results) touch(result, stage.id, forever);
      }
    }
  });
  if (!target.updatesInPlace) return lifetimes;
  forEachStage(plan.stages, [&](const Stage& stage) {
    for (Lifetime& lifetime : lifetimes[stage.id]) {
      for (const size_t source : updatedInPlace(stage.steps[lifetime.first], lifetime.buffer)) {
        const std::optional<Home>& home = homes[source];
        if (home && home->stage == stage.id && lifetimes[stage.id][home->position].last == lifetime.first)
          lifetime.overwrites = home->position;
      }
    }
  });
  return lifetimes;
}

Arena planArena(std::span<const Lifetime> lifetimes, std::span<const size_t> bytes) {
  // Even an empty buffer gets an address of its own.
  const auto padded = [&](size_t k) {
    return (std::max<size_t>(bytes[k], 1) + arenaAlignment - 1) / arenaAlignment * arenaAlignment;
  };
  Arena arena;
  Gaps gaps;
  using Death = std::pair<size_t, size_t>;
  std::priority_queue<Death, std::vector<Death>, std::greater<>> deaths;
  std::vector<bool> overwritten(lifetimes.size());
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.overwrites) overwritten[*lifetime.overwrites] = true;
  }
  for (size_t k = 0; k < lifetimes.size(); ++k) {
    for (; !deaths.empty() && deaths.top().first < lifetimes[k].first; deaths.pop()) {
      gaps.give(arena.offsets[deaths.top().second], padded(deaths.top().second));
    }
    const std::optional<size_t>& source = lifetimes[k].overwrites;
    arena.offsets.push_back(source ? arena.offsets[*source] : gaps.take(padded(k)));
    if (!overwritten[k]) deaths.emplace(lifetimes[k].last, k);
  }
  arena.bytes = gaps.end();
  return arena;
}

size_t byteSize(const Buffer& buffer, const sym::Bindings& sizes) {
  constexpr int64_t elementLimit = int64_t{1} << 40;
  const int64_t elements = buffer.elements.evaluate(sizes);
  if (elements < 0 || elements > elementLimit) {
    fail("a tensor would have {} elements ({}), but the limit is {}", elements, buffer.elements.toString(),
         elementLimit);
  }
  return static_cast<size_t>(elements) * sizeOf(buffer.type);
}

}  // namespace tenon::plan
