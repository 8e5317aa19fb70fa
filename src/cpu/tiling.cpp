// Chooses a program's tiles from the strides of its loads and stores.
#include "cpu/tiling.h"

#include <bit>

#include "cpu/kernel.h"

namespace tenon::cpu {
namespace {

using Kind = plan::Instruction::Kind;

/// A few tiles of floats fit in the first-level cache, and one takes far longer than dispatching its loop.
constexpr int64_t tileElements = 2048;
/// A reduced row up to this long stays whole, so that nothing is computed twice.
constexpr int64_t longestRow = 16384;
/// The width of a tile that is read along one axis and written along the other.
constexpr int64_t transposedColumns = 64;
/// A mask of axes has one bit to spare, and there are two spare axes.
constexpr size_t maxRank = 61;

struct Access {
  LinearForm offset;
  /// The axes along which the offset is not linear, or depends on data.
  uint64_t irregularAxes;
  bool touchesMemory;
};

std::vector<Access> accessesOf(const plan::LoopProgram& program, size_t rank, const sym::Bindings& sizes) {
  std::vector<Access> accesses;
  for (const plan::Instruction& instruction : program.instructions) {
    if (instruction.kind != Kind::Index && instruction.kind != Kind::Load && instruction.kind != Kind::Store) continue;
    LinearForm offset(instruction.expr, rank, sizes);
    const bool gathers = instruction.kind == Kind::Load && !instruction.operands.empty();
    const uint64_t irregular = offset.otherAxes | (gathers ? program.instructions[instruction.operands[0]].axes : 0);
    accesses.push_back({std::move(offset), irregular, instruction.kind != Kind::Index});
  }
  return accesses;
}

Shape extentsOf(const plan::LoopProgram& program, const sym::Bindings& sizes) {
  Shape extents = sym::evaluate(program.extents, sizes);
  if (extents.size() > maxRank) fail("a kernel has {} axes, but the CPU runs at most {}", extents.size(), maxRank);
  extents.resize(extents.size() + 2, 1);
  return extents;
}

uint64_t movingAxes(const Shape& extents) {
  uint64_t axes = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) axes |= extents[axis] != 1 ? bit(axis) : 0;
  return axes;
}

/// Lets an axis take over an earlier one wherever every offset runs on evenly from one to the other.
void mergeAxes(Shape& extents, uint64_t innerAxes, const std::vector<Access>& accesses) {
  for (size_t minor = extents.size(); minor-- > 0;) {
    for (size_t major = minor; major-- > 0 && extents[minor] > 1;) {
      const uint64_t both = bit(major) | bit(minor);
      const auto runsOn = [&](const Access& access) {
        const LinearForm& offset = access.offset;
        return (offset.otherAxes & both) == 0 && offset.strides[major] == offset.strides[minor] * extents[minor];
      };
      if (extents[major] > 1 && std::popcount(innerAxes & both) != 1 && std::ranges::all_of(accesses, runsOn)) {
        extents[minor] *= std::exchange(extents[major], 1);
      }
    }
  }
}

/// Roughly the cycles for each position that choosing this column axis adds.
double costAsColumns(size_t axis, const Tiling& tiling, const std::vector<Access>& accesses, size_t instructions) {
  constexpr double rowOverhead = 4;
  double innerCount = 1;
  for (size_t other = 0; other < tiling.extents.size(); ++other) {
    if ((tiling.innerAxes & bit(other)) != 0) innerCount *= static_cast<double>(tiling.extents[other]);
  }
  double cost = rowOverhead * static_cast<double>(instructions) / static_cast<double>(tiling.extents[axis]);
  for (const auto& [offset, irregularAxes, touchesMemory] : accesses) {
    const bool isInner = ((offset.linearAxes | irregularAxes) & tiling.innerAxes) != 0;
    const double share = isInner ? 1 : 1 / std::max(innerCount, 1.0);
    const int64_t stride = std::abs(offset.strides[axis]);
    if ((irregularAxes & bit(axis)) != 0) {
      cost += 1.5 * share;
    } else if (touchesMemory && stride != 0 && offset.strides[axis] != 1) {
      // A long stride wastes most of each cache line, unless the rows of the tile can use the rest.
      const bool wastesLines = stride >= 16 && std::ranges::count(offset.strides, 1) == 0;
      cost += wastesLines ? 4 * share : share;
    }
  }
  return cost;
}

/// The axis that scores highest, the latest of equals; or `otherwise` if none of `axes` has elements.
template <typename Score>
size_t bestAxis(const Shape& extents, uint64_t axes, size_t otherwise, Score score) {
  std::optional<size_t> best;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if ((axes & bit(axis)) != 0 && extents[axis] > 0 && (!best || score(axis) >= score(*best))) best = axis;
  }
  return best.value_or(otherwise);
}

}  // namespace

LinearForm::LinearForm(const sym::Expr& expr, size_t rank, const sym::Bindings& sizes)
    : constant(expr.offset()), strides(rank) {
  for (sym::Term& term : expr.terms()) {
    std::erase_if(term.factors, [&](const sym::Expr& factor) {
      if (factor.axes() == 0) term.coefficient = scalar::mul(term.coefficient, factor.evaluate(sizes));
      return factor.axes() == 0;
    });
    if (term.factors.empty()) {
      constant = scalar::add(constant, term.coefficient);
    } else if (term.factors.size() == 1 && term.factors[0].kind() == sym::Kind::Index) {
      strides[term.factors[0].id()] += term.coefficient;
      linearAxes |= term.factors[0].axes();
    } else {
      otherAxes |= sym::axesOf(term.factors);
      otherTerms.push_back(std::move(term));
    }
  }
}

Tiling::Tiling(const plan::LoopProgram& program, const sym::Bindings& sizes, int threads)
    : extents(extentsOf(program, sizes)), steps(extents.size(), 1) {
  const std::vector<Access> accesses = accessesOf(program, extents.size(), sizes);
  mergeAxes(extents, program.innerAxes, accesses);
  const uint64_t axes = movingAxes(extents);
  innerAxes = axes & program.innerAxes;
  outerAxes = axes & ~program.innerAxes;

  columnAxis = bestAxis(extents, axes, extents.size() - 1, [&](size_t axis) {
    return -costAsColumns(axis, *this, accesses, program.instructions.size());
  });
  // What is strided along the columns should use the rest of each cache line in the following rows.
  uint64_t transposedAxes = 0;
  for (const Access& access : accesses) {
    if (!access.touchesMemory || std::abs(access.offset.strides[columnAxis]) <= 1) continue;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      transposedAxes |= access.offset.strides[axis] == 1 ? bit(axis) & axes : 0;
    }
  }
  const int64_t columns = extents[columnAxis];
  if (transposedAxes != 0) {
    rowAxis = bestAxis(extents, transposedAxes, extents.size() - 2, [&](size_t axis) { return extents[axis]; });
    steps[columnAxis] = evenBlock(columns, std::max(transposedColumns, tileElements / extents[rowAxis]), 16);
  } else {
    const bool staysWhole = (innerAxes & bit(columnAxis)) != 0 && columns <= longestRow;
    steps[columnAxis] = staysWhole ? columns : evenBlock(columns, tileElements, 16);
  }
  const int64_t rows = std::max<int64_t>(tileElements / steps[columnAxis], 1);
  if (transposedAxes == 0) {
    rowAxis = bestAxis(extents, axes & ~bit(columnAxis), extents.size() - 2,
                       [&](size_t axis) { return std::min(extents[axis], rows); });
  }
  steps[rowAxis] = evenBlock(extents[rowAxis], rows, transposedAxes != 0 ? 16 : 1);

  // Threads share out only the outer tiles, of which a long reduction may have too few.
  for (const auto& [axis, least] : {std::pair{rowAxis, 1}, {columnAxis, 64}}) {
    while ((outerAxes & bit(axis)) != 0 && steps[axis] >= 2 * least && tileCount(outerAxes) < threads &&
           tileCount(innerAxes) >= 64) {
      steps[axis] = roundUp(ceilDiv(steps[axis], 2), least);
    }
  }
}

Tiling::Tiling(const plan::LoopProgram& program, const sym::Bindings& sizes, size_t rows, int64_t columns)
    : extents(extentsOf(program, sizes)),
      steps(extents.size(), 1),
      outerAxes(movingAxes(extents)),
      rowAxis(rows),
      columnAxis(program.extents.size() - 1) {
  steps[columnAxis] = evenBlock(columns, tileElements, 16);
  steps[rowAxis] = std::max<int64_t>(tileElements / steps[columnAxis], 1);
}

int64_t Tiling::tileCount(uint64_t axes) const {
  int64_t count = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if ((axes & bit(axis)) != 0) count *= ceilDiv(extents[axis], steps[axis]);
  }
  return count;
}

}  // namespace tenon::cpu
