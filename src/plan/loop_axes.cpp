#include "plan/loop_axes.h"

#include <algorithm>

#include "plan/layout.h"

namespace tenon::plan {
namespace {

constexpr size_t axisLimit = 12;

bool isInner(const LoopProgram& program, size_t axis) { return (program.innerAxes >> axis & 1U) != 0; }

/// Gives the program new axes. Each is inner if its `source`, an old axis, is; `oldIndices` are in their terms.
void reindex(LoopProgram& program, Dims extents, const AxisOrder& sources, const Dims& oldIndices) {
  uint64_t inner = 0;
  for (size_t axis = 0; axis < sources.size(); ++axis) inner |= uint64_t{isInner(program, sources[axis])} << axis;
  program.innerAxes = inner;
  program.extents = std::move(extents);
  for (Instruction& instruction : program.instructions)
    instruction.expr = sym::substituteIndices(instruction.expr, oldIndices);
}

/// Keeps the given axes, in that order. The indices of the others become zero.
void keepAxes(LoopProgram& program, const AxisOrder& kept) {
  const Dims extents = permuted(program.extents, kept);
  Dims oldIndices(program.extents.size(), 0);
  for (size_t axis = 0; axis < kept.size(); ++axis)
    oldIndices[kept[axis]] = Expr::index(static_cast<int>(axis), extents[axis]);
  reindex(program, extents, kept, oldIndices);
}

bool splitOneAxis(LoopProgram& program) {
  std::optional<std::pair<size_t, Expr>> split;
  for (const Instruction& instruction : program.instructions) {
    sym::substitute(instruction.expr, [&](const Expr& atom) -> std::optional<Expr> {
      if (atom.axes() == 0) return atom;
      const bool divides = atom.kind() == sym::Kind::FloorDiv || atom.kind() == sym::Kind::Mod;
      if (!divides || split || atom.operands()[0].kind() != sym::Kind::Index) return std::nullopt;
      const auto axis = static_cast<size_t>(atom.operands()[0].id());
      const Expr& divisor = atom.operands()[1];
      const bool even =
          divisor.axes() == 0 && divisor.range().min >= 0 && sym::divideExactly(program.extents[axis], divisor);
      if (even) split = {axis, divisor};
      return std::nullopt;
    });
  }
  if (!split) return false;
  const auto& [axis, divisor] = *split;
  AxisOrder sources = rowMajorOrder(program.extents.size());
  sources.insert(sources.begin() + static_cast<ptrdiff_t>(axis), axis);
  Dims extents = permuted(program.extents, sources);
  extents[axis] = *sym::divideExactly(extents[axis], divisor);
  extents[axis + 1] = divisor;
  Dims oldIndices = sym::indicesOf(extents);
  oldIndices[axis + 1] = oldIndices[axis] * divisor + oldIndices[axis + 1];
  oldIndices.erase(oldIndices.begin() + static_cast<ptrdiff_t>(axis));
  reindex(program, extents, sources, oldIndices);
  return true;
}

bool joinsWithNext(const LoopProgram& program, size_t axis) {
  return isInner(program, axis) == isInner(program, axis + 1) &&
         std::ranges::all_of(program.instructions, [&](const Instruction& instruction) {
           const auto outer = sym::strideAlong(instruction.expr, static_cast<int>(axis));
           const auto inner = sym::strideAlong(instruction.expr, static_cast<int>(axis) + 1);
           return outer && inner && *outer == *inner * program.extents[axis + 1];
         });
}

void dropAxes(LoopProgram& program, const std::function<bool(size_t)>& drop) {
  AxisOrder kept = rowMajorOrder(program.extents.size());
  if (std::erase_if(kept, drop) > 0) keepAxes(program, kept);
}

}  // namespace

void arrangeAxes(LoopProgram& program, bool reducesRows) {
  while (program.extents.size() < axisLimit && splitOneAxis(program)) {
  }
  dropAxes(program, [&](size_t axis) { return program.extents[axis] == 1; });
  if (!reducesRows) {
    AxisOrder order = rowMajorOrder(program.extents.size());
    const auto lastOuter =
        std::find_if(order.rbegin(), order.rend(), [&](size_t axis) { return !isInner(program, axis); });
    if (lastOuter != order.rend()) std::rotate(order.rbegin(), lastOuter, lastOuter + 1);
    keepAxes(program, order);
  }
  for (size_t axis = program.extents.size(); axis-- > 1;) {
    if (!joinsWithNext(program, axis - 1)) continue;
    program.extents[axis] = program.extents[axis - 1] * program.extents[axis];
    dropAxes(program, [&](size_t other) { return other == axis - 1; });
  }
}

void markVaryingAxes(LoopProgram& program) {
  const uint64_t all = (uint64_t{1} << program.extents.size()) - 1;
  for (Instruction& instruction : program.instructions) {
    instruction.axes = instruction.kind == Instruction::Kind::Accumulator ? all : instruction.expr.axes();
    for (const int operand : instruction.operands) instruction.axes |= program.instructions[operand].axes;
    if (instruction.kind == Instruction::Kind::Reduce) instruction.axes &= ~program.innerAxes;
  }
}

}  // namespace tenon::plan
