// Operators that reduce axes to one value, or find where that value lies.
#include "lower/operators.h"

namespace tenon::lower {
namespace {

using Reducer = Value (*)(Value, const Axes&);

/// Gives each axis a partner that takes over its size if it is listed, so that the axes to reduce are always the same.
Value reduceChosenAxes(Value x, const AxisList& axes, const Dims& keptShape, Reducer reducer) {
  Dims shape = keptShape;
  for (size_t axis = 0; axis < x.rank(); ++axis) shape.push_back(select(axes.contains(axis), x.size(axis), 1));
  const Dims at = sym::indicesOf(shape);
  Dims position;
  for (size_t axis = 0; axis < x.rank(); ++axis) position.push_back(at[axis] + at[x.rank() + axis]);
  return reshape(reducer(view(x, shape, position), axesBetween(x.rank(), shape.size())), keptShape);
}

Value reduceAxes(Node& node, Reducer reducer) {
  const Value x = node.input(0);
  Dims listed = node.integersOr(1, "axes").value_or(Dims());
  if (listed.empty() && !node.flag("noop_with_empty_axes")) listed = firstAxes(x.rank());
  const AxisList axes(node.scope(), listed, x.rank());

  Dims keptShape;
  for (size_t axis = 0; axis < x.rank(); ++axis) keptShape.push_back(select(axes.contains(axis), 1, x.size(axis)));
  const std::optional<Axes> known = axes.constants();
  const Value kept = known ? reducer(x, *known) : reduceChosenAxes(x, axes, keptShape, reducer);
  return node.flag("keepdims", true) ? kept : reshape(kept, axes.removeFrom(x.shape()));
}

template <Reducer reducer>
Value reduction(Node& node) {
  return reduceAxes(node, reducer);
}

Value asReal(Value x) { return isFloat(x.type()) ? x : cast(x, DataType::Float64); }

Value product(Value x, const Axes& axes) { return reduce(ScalarOp::Mul, x, axes); }
Value sumOfMagnitudes(Value x, const Axes& axes) { return sum(abs(x), axes); }
Value sumOfSquares(Value x, const Axes& axes) { return sum(x * x, axes); }
Value euclideanNorm(Value x, const Axes& axes) { return sqrt(sumOfSquares(asReal(x), axes)); }
Value logSum(Value x, const Axes& axes) { return log(sum(asReal(x), axes)); }

Value logSumExp(Value x, const Axes& axes) {
  const Value largest = maximum(asReal(x), axes);
  // An infinite shift would turn the answer, which is that infinity, into NaN.
  const Value shift = select(equal(abs(largest), infinity), 0, largest);
  return logSum(exp(asReal(x) - shift), axes) + shift;
}

/// The first or last position of the extreme value. As in NumPy, NaN is the most extreme.
Value positionOfExtreme(ScalarOp op, Value x, size_t axis, bool last) {
  Value matches = equal(x, reduce(op, x, {axis}));
  if (isFloat(x.type())) matches = matches | isNan(x);
  const Value position = positions(x.scope(), x.shape(), axis);
  return last ? maximum(select(matches, position, 0), {axis})
              : minimum(select(matches, position, x.size(axis)), {axis});
}

Value argExtreme(Node& node, ScalarOp op) {
  const Value x = node.input(0);
  const size_t axis = node.axis(x.rank(), 0);
  node.require(less(0, x.size(axis)), {"the axis to search in {} must not be empty", x.shape()});
  const Value position = positionOfExtreme(op, widen(x), axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? position : pick(position, axis, 0);
}

Value hardmax(Node& node) {
  const Value input = node.input(0);
  const size_t axis = node.axis(input.rank(), node.opset() < 13 ? 1 : -1);
  const Dims rows = join({part(input.shape(), 0, axis), {sym::product(part(input.shape(), axis))}});
  const Value x = node.opset() < 13 ? reshape(input, rows) : input;
  const Value isFirst =
      equal(positions(node.scope(), x.shape(), axis), positionOfExtreme(ScalarOp::Max, x, axis, false));
  return reshape(isFirst, input.shape());
}

}  // namespace

Operators reductionOperators() {
  using enum Precision;
  return {
      {"ArgMax", "number", [](Node& node) { return argExtreme(node, ScalarOp::Max); }},
      {"ArgMin", "number", [](Node& node) { return argExtreme(node, ScalarOp::Min); }},
      {"Hardmax", "float", hardmax, Widened},
      {"ReduceL1", "number index?", reduction<sumOfMagnitudes>, Widened},
      {"ReduceL2", "number index?", reduction<euclideanNorm>, Widened},
      {"ReduceLogSum", "number index?", reduction<logSum>, Widened},
      {"ReduceLogSumExp", "number index?", reduction<logSumExp>, Widened},
      {"ReduceMax", "any index?", reduction<maximum>},
      {"ReduceMean", "number index?", reduction<mean>, Widened},
      {"ReduceMin", "any index?", reduction<minimum>},
      {"ReduceProd", "number index?", reduction<product>, Widened},
      {"ReduceSum", "number index?", reduction<sum>, Widened},
      {"ReduceSumSquare", "number index?", reduction<sumOfSquares>, Widened},
  };
}

}  // namespace tenon::lower
