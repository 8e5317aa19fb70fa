// The ways to cut a matrix product into tiles for Hopper, and what each would cost.
#pragma once

#include "cuda/families.h"
#include "cuda/hopper.h"

namespace tenon::cuda {

struct GemmTiling {
  std::string name() const;
  int stageBytes() const { return (rows + columns) * swizzleBytes; }
  /// The registers that hold one thread's sums.
  int sumRegisters() const { return rows * columns / 128 / (alternate ? 1 : crew.groups); }

  int rows;
  int columns;
  Crew crew;
  /// Whether two warpgroups take tiles in turn, rather than share each.
  bool alternate;
  /// The blocks of a cluster along the rows, which share the right tile, and along the columns, which share the left.
  int clusterRows;
  int clusterColumns;
  /// The blocks of a cluster that share the depth of one tile.
  int splits;
  int stages;
  /// The neighbouring columns that a thread's epilogue handles at once.
  int width;
};

/// The channels of a convolution's tap, or a product's whole depth; and the number of taps.
Expr tapDepth(const plan::Step& step);
int64_t tapCount(const plan::Step& step);

/// Every tiling that the hardware allows and that could be best at some size, with its cycles at the problem's.
std::vector<std::pair<GemmTiling, double>> gemmTilings(const Problem& problem);

}  // namespace tenon::cuda
