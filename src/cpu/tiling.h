// How the loops of a program are cut into two-dimensional tiles that fit in the first-level cache.
#pragma once

#include "plan/loop_program.h"

namespace tenon::cpu {

/// An expression at given sizes: the constant, plus a stride times each index, plus what is not linear in them.
struct LinearForm {
  LinearForm(const sym::Expr& expr, size_t rank, const sym::Bindings& sizes);

  int64_t constant;
  Shape strides;
  /// Each of their factors uses an axis.
  std::vector<sym::Term> otherTerms;
  uint64_t linearAxes = 0;
  uint64_t otherAxes = 0;
};

constexpr uint64_t bit(size_t axis) { return uint64_t{1} << axis; }

struct Tiling {
  /// Merges axes where it can, and picks the two along which memory is read and written best.
  Tiling(const plan::LoopProgram& program, const sym::Bindings& sizes, int threads);

  /// For an epilogue, which is handed blocks of the last axis and another, at most `columns` wide.
  Tiling(const plan::LoopProgram& program, const sym::Bindings& sizes, size_t rows, int64_t columns);

  /// The tiles needed to cover the axes.
  int64_t tileCount(uint64_t axes) const;

  /// The program's, then two spare axes of extent 1, so that there is always a row and a column axis. An axis that was
  /// merged into a later one has extent 1 too.
  Shape extents;
  /// The extent of a whole tile along each axis.
  Shape steps;
  /// Together, the axes whose extent is not 1.
  uint64_t outerAxes = 0;
  uint64_t innerAxes = 0;
  size_t rowAxis = 0;
  size_t columnAxis = 0;
};

}  // namespace tenon::cpu
