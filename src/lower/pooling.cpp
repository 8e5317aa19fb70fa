// Pools: reductions over sliding windows, or over all positions.
#include <algorithm>

#include "lower/operators.h"
#include "lower/window.h"

namespace tenon::lower {
namespace {

/// A pool's window on its input.
class Pool {
 public:
  explicit Pool(const Node& node) : input_(part(node.input(0, 3).shape(), 2)), window_(node, kernelOf(node)) {
    for (const Expr& size : input_) node.require(less(0, size), {"the spatial shape {} is empty", input_});
    window_.slideOver(node, input_);
  }

  /// From channels first to [batch, positions..., kernel..., channels].
  Value windows(Value x, const ir::Scalar& padding) const {
    return {x.scope(),
            x.builder().windows(channelsLast(x).node(), window_.positions, window_.kernel, window_.geometry, padding)};
  }

  Axes kernelAxes() const { return axesBetween(1 + window_.rank(), 1 + 2 * window_.rank()); }

  /// From reduced windows back to channels first.
  Value finish(Value reduced) const {
    return channelsFirst(reshape(reduced, join({{reduced.size(0)}, window_.positions, {reduced.shape().back()}})));
  }

  Value sumOf(Value x) const { return finish(sum(windows(x, ir::Scalar(x.type(), 0)), kernelAxes())); }

  /// How many taps of each window lie in the input, or in it and its declared padding, in the indices of the result.
  Expr tapCount(bool countsPadding, bool mayOverhang) const {
    Expr count = 1;
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      const Expr& before = window_.geometry.padsBefore[axis];
      const Expr& after = window_.padsAfter[axis];
      const int64_t dilation = window_.geometry.dilations[axis];
      const Expr position = Expr::index(static_cast<int>(2 + axis), window_.positions[axis]);
      const Expr start = position * window_.geometry.strides[axis] - before;
      const Expr first = countsPadding ? 0 : max(ceilDiv(-start, dilation), 0);
      Expr last = window_.kernel[axis];
      if (mayOverhang || (!countsPadding && after != 0)) {
        last = min(ceilDiv(input_[axis] + (countsPadding ? after : 0) - start, dilation), last);
      }
      count = count * (last - first);
    }
    return count;
  }

 private:
  static Dims kernelOf(const Node& node) {
    if (!node.has("kernel_shape")) fail("the attribute 'kernel_shape' is missing");
    return sym::toDims(boundedList(node, "kernel_shape", node.input(0, 3).rank() - 2, 1));
  }

  Dims input_;
  Window window_;
};

/// Converts row-major offsets in `shape` to those with the spatial axes in the opposite order.
Value toColumnMajor(Value offsets, const Dims& shape) {
  const Dims strides = sym::rowMajorStrides(shape);
  Value result = offsets / strides[1];
  for (size_t axis = shape.size(); axis-- > 2;)
    result = result * shape[axis] + mod(offsets / strides[axis], shape[axis]);
  return result;
}

Values maxPool(Node& node) {
  const Pool pool(node);
  const Value x = node.input(0);
  const Value windows = pool.windows(x, ir::identityOf(ScalarOp::Max, x.type()));
  const Value largest = maximum(windows, pool.kernelAxes());
  if (!node.hasOutput(1)) return {pool.finish(largest)};

  const ir::Scalar nowhere = ir::identityOf(ScalarOp::Min, DataType::Int64);
  const Value offsets = pool.windows(reshape(positions(node.scope(), {x.count()}, 0), x.shape()), nowhere);
  Value matches = equal(windows, largest);
  if (isFloat(x.type())) matches = matches | isNan(windows);
  const Value first = pool.finish(minimum(select(matches, offsets, x.count()), pool.kernelAxes()));
  return {pool.finish(largest), node.flag("storage_order") ? toColumnMajor(first, x.shape()) : first};
}

Value averagePool(Node& node) {
  const Pool pool(node);
  const Value total = pool.sumOf(node.input(0));
  const Expr count = pool.tapCount(node.flag("count_include_pad"), node.flag("ceil_mode"));
  return total / iota(node.scope(), total.type(), total.shape(), count);
}

double orderOf(const Node& node) { return static_cast<double>(node.positive("p", 2)); }

Value lpPool(Node& node) {
  return power(Pool(node).sumOf(power(abs(node.input(0)), orderOf(node))), 1 / orderOf(node));
}

Axes spatialAxes(const Node& node) { return axesBetween(2, node.input(0, 2).rank()); }

Value globalLpPool(Node& node) {
  return power(sum(power(abs(node.input(0)), orderOf(node)), spatialAxes(node)), 1 / orderOf(node));
}

}  // namespace

Operators poolingOperators() {
  using enum Precision;
  return {
      {"AveragePool", "float", averagePool, Widened},
      {"GlobalAveragePool", "float", [](Node& node) { return mean(node.input(0), spatialAxes(node)); }, Widened},
      {"GlobalLpPool", "float", globalLpPool, Widened},
      {"GlobalMaxPool", "float", [](Node& node) { return maximum(node.input(0), spatialAxes(node)); }},
      {"LpPool", "float", lpPool, Widened},
      {"MaxPool", "number", maxPool},
  };
}

}  // namespace tenon::lower
