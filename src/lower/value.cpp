// Broadcasting, and the type rules of arithmetic.
#include "lower/value.h"

#include <algorithm>
#include <numeric>

namespace tenon::lower {
namespace {

bool isNeverOne(const Expr& size) { return equal(size, 1) == 0; }

/// Whether `size` is min(whole, limit), as when a table of positions is cut to a sequence's length.
bool isCapped(const Expr& size, const Expr& whole) {
  const int64_t limit = size.range().max;
  return limit > 1 && limit < saturation && size == min(whole, limit);
}

/// Prefers one of the two sizes to a choice between them, since only equal expressions fuse.
Expr commonSize(Scope& scope, const Expr& a, const Expr& b, const Rule& rule) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (isCapped(b, a) || isCapped(a, b) || (isNeverOne(a) && isNeverOne(b))) {
    scope.requireEqual(a, b, rule);
    return b.constant() || isCapped(a, b) ? b : a;
  }
  scope.require(max(equal(a, b), max(equal(a, 1), equal(b, 1))), rule);
  if (isNeverOne(a)) return a;
  return isNeverOne(b) ? b : select(equal(a, 1), b, a);
}

/// The arguments as tensors of one type.
Values tensorsOf(const std::vector<Argument>& arguments) {
  const auto isTensor = [](const Argument& argument) { return std::holds_alternative<Value>(argument.held); };
  const auto first = std::ranges::find_if(arguments, isTensor);
  if (first == arguments.end()) fail("an operation on numbers alone has no type");
  const Value like = std::get<Value>(first->held);

  Values tensors;
  for (const Argument& argument : arguments) {
    if (const auto* number = std::get_if<double>(&argument.held)) {
      tensors.push_back(fill(like.scope(), like.type(), *number));
    } else if (const auto* formula = std::get_if<Expr>(&argument.held)) {
      tensors.push_back(iota(like.scope(), like.type(), {}, *formula));
    } else {
      tensors.push_back(std::get<Value>(argument.held));
    }
    if (const DataType type = tensors.back().type(); type != like.type()) {
      fail("the operands must have one type, but are {} and {}", tenon::nameOf(like.type()), tenon::nameOf(type));
    }
  }
  return tensors;
}

Value broadcastAndMap(ScalarOp op, const Values& operands) {
  Scope& scope = operands.front().scope();
  Dims shape = operands.front().shape();
  for (const Value& operand : operands) shape = commonShape(scope, shape, operand.shape());
  std::vector<ir::Value> inputs;
  for (const Value& operand : operands) inputs.push_back(scope.builder().broadcast(operand.node(), shape));
  return {scope, scope.builder().map(op, std::move(inputs))};
}

}  // namespace

Value Value::sequence(Scope& scope, const Values& items) {
  Value value = nothing(scope);
  value.contents_ = scope.keep(nodesOf(items));
  return value;
}

Value Value::nothing(Scope& scope) {
  Value value = fill(scope, DataType::Bool, 0);
  value.contents_ = scope.keep(std::nullopt);
  return value;
}

Values Value::items() const {
  Values items;
  for (const ir::Value item : contents_->value()) items.emplace_back(*scope_, item);
  return items;
}

std::vector<ir::Value> nodesOf(const Values& values) {
  std::vector<ir::Value> nodes;
  for (const Value& value : values) {
    if (!value.isTensor())
      fail("a branch or loop that is decided in each run can give only tensors, not a sequence or an empty optional");
    nodes.push_back(value.node());
  }
  return nodes;
}

Value fill(Scope& scope, DataType type, double value, const Dims& shape) {
  return {scope, scope.builder().fill(ir::Scalar(type, value), shape)};
}

Value iota(Scope& scope, DataType type, const Dims& shape, const Expr& formula) {
  return {scope, scope.builder().iota(type, shape, formula)};
}

Value positions(Scope& scope, const Dims& shape, size_t axis) {
  return iota(scope, DataType::Int64, shape, Expr::index(static_cast<int>(axis), shape[axis]));
}

Dims commonShape(Scope& scope, const Dims& a, const Dims& b) {
  if (a == b || b.empty()) return a;
  const Rule rule("the shapes {} and {} do not broadcast", a, b);
  Dims shape = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    shape[shape.size() - back] = commonSize(scope, a[a.size() - back], b[b.size() - back], rule);
  }
  return shape;
}

Value broadcastTo(Value value, const Dims& shape) {
  const Rule rule("the shape {} does not broadcast to {}", value.shape(), shape);
  value.scope().require(value.rank() <= shape.size() ? 1 : 0, rule);
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    const Expr& size = value.size(axis);
    value.scope().require(max(equal(size, 1), equal(size, shape[shape.size() - value.rank() + axis])), rule);
  }
  return {value.scope(), value.builder().broadcast(value.node(), shape)};
}

Value map(ScalarOp op, const std::vector<Argument>& arguments) {
  const Values operands = tensorsOf(arguments);
  const DataType type = operands.front().type();
  if (!accepts(op, type)) fail("{} is not defined for {}", infoOf(op).function, tenon::nameOf(type));
  return broadcastAndMap(op, operands);
}

Value select(Value condition, const Argument& a, const Argument& b) {
  const Values choices = tensorsOf({a, b});
  return broadcastAndMap(ScalarOp::Select, {condition, choices[0], choices[1]});
}

Value cast(Value value, DataType type) {
  return value.type() == type ? value : Value(value.scope(), value.builder().cast(value.node(), type));
}

Value roundTo(Value value, DataType type) {
  const auto lowest = ir::identityOf(ScalarOp::Max, type).as<double>();
  const auto highest = ir::identityOf(ScalarOp::Min, type).as<double>();
  return cast(clamp(round(value), lowest, highest), type);
}

Value power(Value base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (isFloat(base.type())) {
    if (exponent == 0.5) return sqrt(base);
    if (exponent == -0.5 || exponent == -1 || exponent == -2) return 1 / power(base, -exponent);
  }
  return map(ScalarOp::Pow, {base, exponent});
}

Axes axesBetween(size_t first, size_t last) {
  Axes axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dims sizesOf(Value value, const Axes& axes) {
  Dims sizes;
  for (const size_t axis : axes) sizes.push_back(value.size(axis));
  return sizes;
}

Value reduce(ScalarOp op, Value value, Axes axes) {
  if (axes.empty()) return value;
  std::ranges::sort(axes);
  return {value.scope(), value.builder().reduce(op, value.node(), std::move(axes))};
}

Value normalize(Value value, ir::Norm::Kind kind, Axes axes, double epsilon) {
  std::ranges::sort(axes);
  return {value.scope(), value.builder().norm(value.node(), {kind, std::move(axes), epsilon})};
}

}  // namespace tenon::lower
