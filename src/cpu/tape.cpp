// Translates a loop program into a tape, orders its operations and gives them scratch memory.
#include "cpu/tape.h"

#include <map>

namespace tenon::cpu {
namespace {

using Place = Operation::Place;
using Action = Operation::Action;
using Kind = plan::Instruction::Kind;
using ir::ScalarOp;

/// Index arithmetic becomes operations too, so each part of an offset is computed only as often as it changes.
class Translator {
 public:
  Translator(const plan::Step& step, const sym::Bindings& sizes, Tape& tape)
      : step_(step), sizes_(sizes), tiling_(tape.tiling), operations_(tape.operations) {}

  /// Returns the operations that store.
  std::vector<size_t> translate() {
    uses_.resize(step_.program.instructions.size());
    for (const plan::Instruction& instruction : step_.program.instructions) {
      for (const int operand : instruction.operands) ++uses_[operand];
    }
    std::vector<size_t> stores;
    for (const plan::Instruction& instruction : step_.program.instructions) {
      values_.push_back(translate(instruction));
      if (instruction.kind == Kind::Store) stores.push_back(values_.back());
    }
    return stores;
  }

 private:
  size_t translate(const plan::Instruction& instruction) {
    std::vector<size_t> operands;
    for (const int operand : instruction.operands) operands.push_back(values_[operand]);
    const DataType type = computedType(instruction.type);
    switch (instruction.kind) {
      case Kind::Constant:
        return constant(isNarrowFloat(instruction.type) ? ir::Scalar(type, instruction.constant.as<float>())
                                                        : instruction.constant);
      case Kind::Index: return cast(index(instruction.expr), type);
      case Kind::Load: return cast(load(instruction, operands), type);
      case Kind::Accumulator: return add({Place::Accumulator, Action::None, type, tiling_.outerAxes});
      case Kind::Apply:
        if (instruction.op == ScalarOp::Cast) return cast(cast(operands[0], instruction.type), type);
        return link(apply(loopFor(instruction.op, operations_[operands.back()].type), type, operands), instruction);
      case Kind::Bound:
        return add({.place = Place::Scratch,
                    .action = Action::Bound,
                    .type = type,
                    .operands = operands,
                    .offset = instruction.expr.evaluate(sizes_)});
      case Kind::Reduce: return reduce(instruction.op, type, operands[0]);
      case Kind::Store: return store(instruction, cast(operands[0], instruction.type));
    }
    fail("a loop program has an unknown instruction");
  }

  size_t add(Operation operation) {
    for (const size_t operand : operation.operands) operation.axes |= operations_[operand].axes;
    operation.axes &= tiling_.outerAxes | (operation.action == Action::Reduce ? 0 : tiling_.innerAxes);
    operations_.push_back(std::move(operation));
    return operations_.size() - 1;
  }

  size_t constant(const ir::Scalar& value) {
    return add({.place = Place::Constant, .action = Action::None, .type = value.type(), .constant = value.bits()});
  }

  size_t integer(int64_t value) { return constant(ir::Scalar(DataType::Int64, value)); }

  size_t apply(Loop loop, DataType type, std::vector<size_t> operands) {
    return add({Place::Scratch, Action::Apply, type, 0, std::move(operands), loop});
  }

  /// Lets cheap arithmetic on floats continue the chain of an operand that nothing else uses, which saves a pass.
  size_t link(size_t id, const plan::Instruction& instruction) {
    using enum ScalarOp;
    const ScalarOp op = instruction.op;
    const bool commutes = op == Add || op == Mul || op == Min || op == Max;
    Operation& operation = operations_[id];
    if (operation.type != DataType::Float32 || !(commutes || op == Sub || op == Div)) return id;
    for (size_t side = 0; side < (commutes ? 2U : 1U); ++side) {
      const Operation& before = operations_[operation.operands[side]];
      if (before.links.empty() || uses_[instruction.operands[side]] > 1 || before.axes != operation.axes ||
          before.operands.size() == Operation::maxOperands) {
        continue;
      }
      const size_t other = operation.operands[1 - side];
      operation.operands = before.operands;
      operation.operands.push_back(other);
      operation.links = before.links;
      break;
    }
    operation.links.push_back(op);
    return id;
  }

  size_t cast(size_t value, DataType type) {
    const DataType from = operations_[value].type;
    if (from == type) return value;
    if (const auto narrow = widened_.find(value);
        narrow != widened_.end() && operations_[narrow->second].type == type) {
      return narrow->second;
    }
    const size_t result = apply(castLoop(type, from), type, {value});
    if (isNarrowFloat(from) && type == DataType::Float32) widened_[result] = value;
    return result;
  }

  size_t reduce(ScalarOp op, DataType type, size_t value) {
    return add({.place = Place::Scratch,
                .action = Action::Reduce,
                .type = type,
                .operands = {value},
                .loop = loopFor(op, type),
                .fill = castLoop(type, type),
                .constant = ir::identityOf(op, type).bits()});
  }

  size_t combine(ScalarOp op, std::optional<size_t> soFar, size_t value) {
    return soFar ? apply(loopFor(op, DataType::Int64), DataType::Int64, {*soFar, value}) : value;
  }

  size_t term(const sym::Term& term) {
    std::optional<size_t> product;
    if (term.coefficient != 1) product = integer(term.coefficient);
    for (const sym::Expr& factor : term.factors) product = combine(ScalarOp::Mul, product, index(factor));
    return product ? *product : integer(1);
  }

  size_t index(const sym::Expr& expr) {
    if (expr.axes() == 0) return integer(expr.evaluate(sizes_));
    for (const auto& [known, value] : indices_) {
      if (known == expr) return value;
    }
    std::optional<size_t> result;
    if (expr.kind() == sym::Kind::Sum || expr.kind() == sym::Kind::Index) {
      const LinearForm form(expr, tiling_.extents.size(), sizes_);
      if (form.linearAxes != 0 || form.constant != 0) result = add(linear(Place::Scratch, Action::Index, form));
      for (const sym::Term& other : form.otherTerms) result = combine(ScalarOp::Add, result, term(other));
    } else {
      std::vector<size_t> operands;
      for (const sym::Expr& operand : expr.operands()) operands.push_back(index(operand));
      result = apply(indexLoop(expr.kind()), DataType::Int64, operands);
    }
    return indices_.emplace_back(expr, result ? *result : integer(0)).second;
  }

  static Operation linear(Place place, Action action, const LinearForm& form, DataType type = DataType::Int64) {
    return {.place = place,
            .action = action,
            .type = type,
            .axes = form.linearAxes,
            .offset = form.constant,
            .strides = form.strides};
  }

  /// The linear part of an access. Appends the other terms of its offset to `offsets`.
  Operation memory(const plan::Instruction& instruction, std::vector<size_t>& offsets) {
    const LinearForm form(instruction.expr, tiling_.extents.size(), sizes_);
    for (const sym::Term& other : form.otherTerms) offsets.push_back(term(other));
    Operation operation = linear(Place::Buffer, Action::None, form, instruction.type);
    operation.axes &= tiling_.outerAxes | tiling_.innerAxes;
    operation.location = step_.slots[instruction.slot].buffer;
    return operation;
  }

  /// The operands of a gather or scatter. Offsets are summed apart by whether they vary along a row.
  std::vector<size_t> moveOperands(size_t source, const std::vector<size_t>& offsets) {
    std::optional<size_t> ofRow;
    std::optional<size_t> ofElement;
    for (const size_t offset : offsets) {
      std::optional<size_t>& sum = (operations_[offset].axes & bit(tiling_.columnAxis)) != 0 ? ofElement : ofRow;
      sum = combine(ScalarOp::Add, sum, offset);
    }
    return {source, ofRow ? *ofRow : integer(0), ofElement ? *ofElement : integer(0)};
  }

  /// Whether any loop can work on this part of a buffer where it is.
  bool isContiguous(const Operation& memory) const {
    for (const size_t axis : {tiling_.columnAxis, tiling_.rowAxis}) {
      if ((memory.axes & bit(axis)) != 0) return memory.strides[axis] == 1;
    }
    return true;
  }

  /// Whether an offset is a multiple, or a sum with a multiple, of a position along an empty axis.
  bool indexesNothing(size_t offset) const {
    const Operation& operation = operations_[offset];
    if (operation.action == Action::Bound) return operation.offset <= 0;
    return std::ranges::any_of(operation.operands, [&](size_t operand) { return indexesNothing(operand); });
  }

  size_t load(const plan::Instruction& instruction, std::vector<size_t> offsets) {
    const DataType type = instruction.type;
    // There is nothing to read, but the offset must still be computed to raise the fault.
    if (!offsets.empty() && indexesNothing(offsets[0]))
      return cast(combine(ScalarOp::Mul, offsets[0], integer(0)), type);
    const size_t source = add(memory(instruction, offsets));
    if (!offsets.empty()) {
      return add({Place::Scratch, Action::Move, type, 0, moveOperands(source, offsets), gatherLoop(type)});
    }
    return isContiguous(operations_[source]) ? source : apply(castLoop(type, type), type, {source});
  }

  size_t store(const plan::Instruction& instruction, size_t value) {
    std::vector<size_t> offsets;
    Operation target = memory(instruction, offsets);
    Operation& producer = operations_[value];
    if (offsets.empty() && isContiguous(target) && producer.axes == target.axes && producer.place == Place::Scratch &&
        (producer.action == Action::Apply || producer.action == Action::Move)) {
      // The value is computed straight into the buffer.
      producer.place = Place::Buffer;
      producer.location = target.location;
      producer.offset = target.offset;
      producer.strides = target.strides;
      return value;
    }
    target.action = offsets.empty() ? Action::Apply : Action::Move;
    target.loop = offsets.empty() ? castLoop(target.type, target.type) : scatterLoop(target.type);
    target.operands = offsets.empty() ? std::vector{value} : moveOperands(value, offsets);
    return add(std::move(target));
  }

  const plan::Step& step_;
  const sym::Bindings& sizes_;
  const Tiling& tiling_;
  std::vector<Operation>& operations_;
  /// The operation that holds each instruction's result.
  std::vector<size_t> values_;
  std::vector<int> uses_;
  std::vector<std::pair<sym::Expr, size_t>> indices_;
  /// The 16-bit float that a float came from.
  std::map<size_t, size_t> widened_;
};

/// The roots and what they depend on, in order, leaving out whatever `follows` rejects.
template <typename Predicate>
std::vector<size_t> dependencies(const std::vector<Operation>& operations, const std::vector<size_t>& roots,
                                 Predicate follows) {
  std::vector<bool> needed(operations.size());
  for (const size_t root : roots) needed[root] = true;
  std::vector<size_t> result;
  for (size_t id = operations.size(); id-- > 0;) {
    if (!needed[id] || !follows(id)) continue;
    result.push_back(id);
    for (const size_t operand : operations[id].operands) needed[operand] = true;
  }
  std::ranges::reverse(result);
  return result;
}

/// A result gives its memory back after its last use only if it is sure to be computed again before the next one.
void allocate(Tape& tape, const std::vector<size_t>& live, ScratchLayout& scratch) {
  const Tiling& tiling = tape.tiling;
  std::vector<Operation>& operations = tape.operations;
  const auto bytesOf = [&](const Operation& operation) {
    const auto span = [&](size_t axis) { return (operation.axes & bit(axis)) != 0 ? tiling.steps[axis] : 1; };
    return roundUp(span(tiling.rowAxis) * span(tiling.columnAxis) * operation.elementBytes, 64);
  };

  std::vector<bool> transient(operations.size());
  std::vector<size_t> lastUse(operations.size());
  for (const size_t id : live) {
    const Operation& user = operations[id];
    transient[id] = user.place == Place::Scratch && user.action != Action::Reduce &&
                    (tape.innerTiles == 1 || (user.axes & tiling.innerAxes) != 0);
    const uint64_t axes = user.axes | (user.action == Action::Reduce ? tiling.innerAxes : 0);
    for (const size_t operand : user.operands) {
      lastUse[operand] = id;
      if (operations[operand].axes != axes) transient[operand] = false;
    }
  }

  std::multimap<int64_t, size_t> vacant;
  for (const size_t id : live) {
    Operation& operation = operations[id];
    const int64_t bytes = bytesOf(operation);
    if (const auto found = transient[id] ? vacant.find(bytes) : vacant.end(); found != vacant.end()) {
      operation.location = vacant.extract(found).mapped();
    } else if (operation.place == Place::Scratch) {
      operation.location = scratch.reserve<std::byte>(bytes * (operation.action == Action::Reduce ? tape.levels : 1));
      operation.levelBytes = static_cast<size_t>(bytes);
    }
    for (const size_t operand : operation.operands) {
      if (!transient[operand] || lastUse[operand] != id) continue;
      transient[operand] = false;
      vacant.emplace(bytesOf(operations[operand]), operations[operand].location);
    }
  }
}

}  // namespace

Tape::Tape(const plan::Step& step, const sym::Bindings& sizes, Tiling tiles, ScratchLayout& scratch)
    : tiling(std::move(tiles)), innerTiles(tiling.tileCount(tiling.innerAxes)) {
  const std::vector<size_t> stores = Translator(step, sizes, *this).translate();
  const std::vector<size_t> live = dependencies(operations, stores, [](size_t) { return true; });

  // Over several inner tiles, each reduction and the stores have loops of their own, and compute anew what they need.
  const auto isInner = [&](size_t id) { return innerTiles != 1 && (operations[id].axes & tiling.innerAxes) != 0; };
  inner = dependencies(operations, stores, isInner);
  for (const size_t id : live) {
    Operation& operation = operations[id];
    if (!isInner(id)) outer.push_back(id);
    if (operation.action == Action::Reduce) operation.body = dependencies(operations, operation.operands, isInner);
  }
  if ((tiling.innerAxes & bit(tiling.rowAxis)) != 0) tilesPerPartial = ceilDiv(fanIn, tiling.steps[tiling.rowAxis]);
  for (int64_t covered = tilesPerPartial; covered < innerTiles; covered *= fanIn) ++levels;

  views = scratch.reserve<View>(static_cast<int64_t>(operations.size()));
  allocate(*this, live, scratch);
}

}  // namespace tenon::cpu
