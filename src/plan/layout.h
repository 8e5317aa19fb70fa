// Where a tensor's elements lie in memory, and which order of axes each value would best be stored in.
#pragma once

#include "plan/plan.h"

namespace tenon::plan {

/// Axes from the outermost in memory to the contiguous one.
using AxisOrder = std::vector<size_t>;

AxisOrder rowMajorOrder(size_t rank);

/// For each node, the order in which its inputs lie in memory, so that transposes cost nothing until a heavy operation
/// or the caller needs another. Outputs are row-major.
std::vector<AxisOrder> preferredOrders(const ir::Graph& graph);

/// The element at a position is at offset + sum of position times stride.
struct Layout {
  Expr offsetOf(const Dims& position) const { return offset + sym::offsetOf(position, strides); }

  Expr offset;
  Dims strides;
};

Layout denseLayout(const Dims& shape, const AxisOrder& order);

/// The layout of a view, if it has strides at all. Those of axes of size one are zero.
std::optional<Layout> viewLayout(const Layout& base, const Dims& position, size_t rank);

/// If `position`, over all of `extents`, reaches each element of `shape` once, and by strides: the axes from the
/// largest stride to the smallest.
std::optional<AxisOrder> coveringOrder(const Dims& extents, const Dims& position, const Dims& shape);

/// The elements in the given order.
Dims permuted(const Dims& dims, const AxisOrder& order);
/// The inverse of permuted.
Dims unpermuted(const Dims& dims, const AxisOrder& order);

}  // namespace tenon::plan
