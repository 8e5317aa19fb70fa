// Operators that make a tensor from attributes and sizes.
#include <numbers>

#include "ir/query.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

template <typename T>
Tensor vectorOf(const std::vector<T>& values) {
  return Tensor({static_cast<int64_t>(values.size())}, values);
}

Tensor tensorOfConstant(const Node& node) {
  if (node.has("value_int")) return Tensor(Shape(), Shape{node.integer("value_int")});
  if (node.has("value_ints")) return vectorOf(node.list("value_ints"));
  if (node.has("value_float")) return Tensor(Shape(), std::vector{static_cast<float>(node.real("value_float"))});
  if (node.has("value_floats")) return vectorOf(node.reals("value_floats"));
  if (node.has("value_string") || node.has("value_strings")) fail("Tenon has no tensors of strings");
  return node.tensor("value");
}

Value constant(Node& node) {
  const Tensor tensor = tensorOfConstant(node);
  expectSupportedRank(tensor.shape().size());
  return {node.scope(), node.scope().builder().constant(tensor)};
}

Value constantOfShape(Node& node) {
  const Tensor value = node.has("value") ? node.tensor("value") : Tensor(DataType::Float32, {});
  if (value.size() != 1) fail("the attribute 'value' must have one element, not {}", value.size());
  return {node.scope(), node.scope().builder().fill(ir::Scalar::at(value, 0), node.shapeFrom(0))};
}

Value eyeLike(Node& node) {
  const Value x = node.input(0, 2, 2);
  const Value offset = positions(node.scope(), x.shape(), 1) - positions(node.scope(), x.shape(), 0);
  return cast(equal(offset, Expr(node.integer("k", 0))), node.type("dtype", x.type()));
}

/// The scalar as a formula, if it is known to be a whole number of modest size, even in a float type.
std::optional<Expr> wholeNumberOf(Value scalar) {
  if (const auto* formula = scalar.node()->as<ir::Iota>()) return formula->formula;
  const std::optional<Tensor> tensor = scalar.scope().constantOf(scalar.node());
  if (!tensor) return std::nullopt;
  const auto number = ir::Scalar::at(*tensor, 0).as<double>();
  if (number != std::floor(number) || std::abs(number) > saturation) return std::nullopt;
  return static_cast<int64_t>(number);
}

Value range(Node& node) {
  Scope& scope = node.scope();
  const Value start = scalarOf(node.input(0), "the start");
  const Value limit = scalarOf(node.input(1), "the limit");
  const Value step = scalarOf(node.input(2), "the step");
  const std::optional<Expr> first = wholeNumberOf(start);
  const std::optional<Expr> end = wholeNumberOf(limit);
  const std::optional<Expr> stride = wholeNumberOf(step);
  if (stride) node.require(1 - equal(*stride, 0), "the step must not be zero");

  if (first && end && stride) {
    const Expr count = stepsBetween(*first, *end, *stride);
    return iota(scope, start.type(), {count}, *first + Expr::index(0, count) * *stride);
  }
  const Value span =
      isFloat(start.type()) ? limit - start : cast(limit, DataType::Int64) - cast(start, DataType::Int64);
  const Value steps = ceil(cast(span, DataType::Float64) / cast(step, DataType::Float64));
  const Value bounded = cast(clamp(select(isNan(steps), 0, steps), 0, saturation), DataType::Int64);
  const Expr count = scope.bind(bounded.node(), {0, saturation});
  node.require(less(count, saturation), "the range has no end");
  return start + cast(positions(scope, {count}, 0), start.type()) * step;
}

/// The sum of coefficients[k] * cos(2 pi k n / period).
Value cosineWindow(Node& node, const std::vector<double>& coefficients) {
  const Expr size = node.scope().nonNegative(node.integers(0, 1).front(), "the size must not be negative");
  const Expr period = node.flag("periodic", true) ? size : size - 1;
  const Value angle = cast(positions(node.scope(), {size}, 0), DataType::Float64) * (2 * std::numbers::pi) / period;
  Value window = fill(node.scope(), DataType::Float64, coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k) window = window + coefficients[k] * cos(angle * k);
  return cast(window, node.type("output_datatype", DataType::Float32));
}

Value hammingWindow(Node& node) {
  if (node.opset() < 29) return cosineWindow(node, {25.0 / 46, -21.0 / 46});
  return cosineWindow(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

}  // namespace

Operators creationOperators() {
  return {
      {"BlackmanWindow", "index",
       [](Node& node) {
         return cosineWindow(node, {0.42, -0.5, 0.08});
       }},
      {"Constant", "", constant, Precision::AsGiven, "No strings or sparse tensors"},
      {"ConstantOfShape", "index", constantOfShape},
      {"EyeLike", "any", eyeLike},
      {"HammingWindow", "index", hammingWindow},
      {"HannWindow", "index",
       [](Node& node) {
         return cosineWindow(node, {0.5, -0.5});
       }},
      {"Range", "number same same", range, Precision::Widened},
  };
}

}  // namespace tenon::lower
