#include "plan/emit.h"

#include <algorithm>
#include <unordered_map>

#include "ir/query.h"
#include "plan/loop_axes.h"

namespace tenon::plan {
namespace {

using ir::ScalarOp;
using ir::Value;
using Kind = Instruction::Kind;

class Emitter {
 public:
  Emitter(const Region& region, const Grouping& grouping, const std::vector<Buffer>& buffers)
      : region_(region), grouping_(grouping), buffers_(buffers) {}

  Step run() && {
    Value anchor = region_.anchor;
    step_.primitive = anchor != nullptr ? anchor->primitive : ir::Map{};
    step_.origins = ir::originsOf(region_.members.empty() ? std::vector{region_.stores[0].value} : region_.members);
    Dims axes = sym::indicesOf(region_.extents);
    step_.program = {region_.extents, region_.innerAxes, {}};
    if (anchor != nullptr) {
      step_.shape = anchor->shape;
      const std::vector<Placement>& operands = grouping_.operands.at(anchor->id);
      for (size_t k = 0; k < operands.size(); ++k) addOperand(operands[k], anchor->inputs[k]->shape, false);
      if (anchor->standsAlone()) {
        for (const Region::Store& store : region_.stores) addOperand(store.target, anchor->shape, true);
        return std::move(step_);
      }
      step_.program.extents = epilogueExtents(region_);
      step_.program.resultsPerPosition = std::max(region_.pairedResults, 1);
      axes = epilogueIndices(region_);
    }
    for (const Region::Store& store : region_.stores) {
      const Dims position = sym::substituteIndices(store.position, axes);
      add({.kind = Kind::Store,
           .type = store.value->type,
           .operands = {element(store.value, position)},
           .expr = store.target.layout.offsetOf(position),
           .slot = slotOf(store.target.buffer, true)});
    }
    if (anchor == nullptr) arrangeAxes(step_.program, region_.reducesRows);
    markVaryingAxes(step_.program);
    return std::move(step_);
  }

 private:
  int slotOf(size_t buffer, bool isWritten) {
    std::vector<Slot>& slots = step_.slots;
    const auto known = std::ranges::find(slots, buffer, &Slot::buffer);
    if (known != slots.end()) return static_cast<int>(known - slots.begin());
    // While the engine loads, a Prepared buffer is as much in flux as any other.
    slots.push_back({buffer, buffers_[buffer].type, buffers_[buffer].isConstant() && !region_.isConstant, isWritten,
                     buffers_[buffer].elements, buffers_[buffer].role == Buffer::Role::Input});
    return static_cast<int>(slots.size()) - 1;
  }

  void addOperand(const Placement& placement, const Dims& shape, bool isWritten) {
    step_.operands.push_back(
        {slotOf(placement.buffer, isWritten), placement.layout.offset, shape, placement.layout.strides});
  }

  int add(Instruction instruction) {
    step_.program.instructions.push_back(std::move(instruction));
    return static_cast<int>(step_.program.instructions.size()) - 1;
  }

  /// The instruction that gives the element of `node` at `position`.
  int element(Value node, const Dims& position) {
    const Dims key = ir::uniformValueOf(node) ? Dims{} : position;
    for (auto [entry, end] = known_.equal_range(node); entry != end; ++entry) {
      if (entry->second.first == key) return entry->second.second;
    }
    const int instruction = compute(node, position);
    known_.emplace(node, std::pair(key, instruction));
    return instruction;
  }

  int compute(Value node, const Dims& position) {
    if (const auto uniform = ir::uniformValueOf(node))
      return add({.kind = Kind::Constant, .type = node->type, .constant = *uniform});
    if (const auto* iota = node->as<ir::Iota>()) {
      return add({.kind = Kind::Index, .type = node->type, .expr = sym::substituteIndices(iota->formula, position)});
    }
    if (node == region_.anchor) {
      const Expr shift = region_.pairedResults == 0
                             ? 0
                             : position[2] - sym::indicesOf(step_.program.extents)[2] * region_.pairedResults;
      return add({.kind = Kind::Accumulator, .type = node->type, .expr = shift});
    }
    const std::optional<Placement>& stored = grouping_.placements[node->id];
    const bool storedHere = stored && std::ranges::any_of(region_.stores, [&](const Region::Store& store) {
                              return store.value == node && store.target.buffer == stored->buffer;
                            });
    if (stored && !storedHere) {
      return add({.kind = Kind::Load,
                  .type = node->type,
                  .expr = stored->layout.offsetOf(position),
                  .slot = slotOf(stored->buffer, false)});
    }
    if (const auto* view = node->as<ir::View>())
      return element(node->inputs[0], sym::substituteIndices(view->position, position));
    if (node->is<ir::Gather>()) return gather(node, position);
    if (const auto* reduce = node->as<ir::Reduce>()) {
      const int operand = element(node->inputs[0], reducedPosition(region_, node, position));
      return add({.kind = Kind::Reduce, .type = node->type, .operands = {operand}, .op = reduce->op});
    }
    std::vector<int> operands;
    for (Value input : node->inputs) operands.push_back(element(input, position));
    return apply(node->as<ir::Map>()->op, node->type, std::move(operands));
  }

  int apply(ScalarOp op, DataType type, std::vector<int> operands) {
    return add({.kind = Kind::Apply, .type = type, .operands = std::move(operands), .op = op});
  }

  int gather(Value node, const Dims& position) {
    const Placement& data = grouping_.operands.at(node->id)[0];
    Dims fixed(node->inputs.size() - 1, 0);
    std::vector<int> moving;
    for (size_t axis = 0; axis < fixed.size(); ++axis) {
      Value index = node->inputs[axis + 1];
      const Expr& extent = node->inputs[0]->shape[axis];
      const auto formula = ir::formulaOf(index);
      if (formula && sym::provablyLessEqual(0, *formula) && sym::less(*formula, extent) == 1) {
        fixed[axis] = sym::substituteIndices(*formula, position);
        continue;
      }
      const int bounded =
          add({.kind = Kind::Bound, .type = DataType::Int64, .operands = {element(index, position)}, .expr = extent});
      const int stride = add({.kind = Kind::Index, .type = DataType::Int64, .expr = data.layout.strides[axis]});
      moving.push_back(apply(ScalarOp::Mul, DataType::Int64, {bounded, stride}));
      if (moving.size() == 2) moving = {apply(ScalarOp::Add, DataType::Int64, moving)};
    }
    return add({.kind = Kind::Load,
                .type = node->type,
                .operands = moving,
                .expr = data.layout.offsetOf(fixed),
                .slot = slotOf(data.buffer, false)});
  }

  const Region& region_;
  const Grouping& grouping_;
  const std::vector<Buffer>& buffers_;
  std::unordered_multimap<Value, std::pair<Dims, int>> known_;
  Step step_;
};

}  // namespace

Step emit(const Region& region, const Grouping& grouping, const std::vector<Buffer>& buffers) {
  return Emitter(region, grouping, buffers).run();
}

}  // namespace tenon::plan
