// Arithmetic, comparison, logic and conversion, one element at a time.
#include "ir/query.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

template <ScalarOp op>
Value unary(Node& node) {
  return map(op, {node.input(0)});
}

/// Applies `op` from left to right, to any number of inputs.
Value combineAll(Node& node, ScalarOp op) {
  const Values inputs = node.inputs();
  Value result = inputs.front();
  for (size_t index = 1; index < inputs.size(); ++index) result = map(op, {result, inputs[index]});
  return result;
}

template <ScalarOp op>
Value combine(Node& node) {
  return combineAll(node, op);
}

/// Some exporters apply these to integers, which they leave as they are.
template <ScalarOp op>
Value rounding(Node& node) {
  return isFloat(node.input(0).type()) ? unary<op>(node) : node.input(0);
}

Value pow(Node& node) {
  const Value base = node.input(0);
  const Value exponent = node.input(1);
  const DataType type = isInteger(base.type()) && isFloat(exponent.type()) ? DataType::Float64 : base.type();
  const std::optional<ir::Scalar> uniform = ir::uniformValueOf(exponent.node());
  if (!uniform || !isFloat(type)) return map(ScalarOp::Pow, {cast(base, type), cast(exponent, type)});
  const Dims shape = commonShape(node.scope(), base.shape(), exponent.shape());
  return broadcastTo(power(cast(base, type), uniform->as<double>()), shape);
}

Value modulo(Node& node) {
  const Value divisor = node.input(1);
  if (node.flag("fmod")) return combineAll(node, ScalarOp::Rem);
  const Value remainder = mod(node.input(0), divisor);
  if (!isFloat(remainder.type())) return remainder;
  // A zero takes the divisor's sign too.
  const Value zero = select(less(divisor, 0), fill(node.scope(), divisor.type(), -0.0), 0);
  return select(equal(remainder, 0), zero, remainder);
}

Value sign(Node& node) {
  const Value x = node.input(0);
  return select(less(0, x), 1, select(less(x, 0), -1, x));
}

Value clip(Node& node) {
  Value x = node.input(0);
  if (node.has("min")) x = max(x, node.real("min"));
  if (node.hasInput(1)) x = max(x, scalarOf(node.input(1), "the minimum"));
  if (node.has("max")) x = min(x, node.real("max"));
  if (node.hasInput(2)) x = min(x, scalarOf(node.input(2), "the maximum"));
  return x;
}

Value isInf(Node& node) {
  const Value x = node.input(0);
  Value result = fill(node.scope(), DataType::Bool, 0, x.shape());
  if (node.flag("detect_positive", true)) result = result | equal(x, infinity);
  if (node.flag("detect_negative", true)) result = result | equal(x, -infinity);
  return result;
}

Value bitwiseNot(Node& node) { return map(ScalarOp::Xor, {node.input(0), Expr(-1)}); }

Value bitShift(Node& node) {
  if (!node.has("direction")) fail("the attribute 'direction' is missing");
  if (node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return combineAll(node, ScalarOp::ShiftLeft);
  // A shift by the whole width must leave only the sign, and the primitive leaves zero.
  const Value x = node.input(0);
  const Value signBits = select(less(x, 0), Expr(-1), fill(node.scope(), x.type(), 0));
  return map(ScalarOp::Xor, {map(ScalarOp::ShiftRight, {map(ScalarOp::Xor, {x, signBits}), node.input(1)}), signBits});
}

Values dropout(Node& node) {
  const Value x = node.input(0);
  if (node.hasInput(2)) {
    Value drops = scalarOf(node.input(2), "training_mode");
    if (node.hasInput(1)) drops = drops & less(0, scalarOf(node.input(1), "the ratio"));
    node.require(1 - node.scope().integersOf(drops.node()).front(), "Tenon does not train, so it drops nothing");
  }
  return {x, fill(node.scope(), node.opset() < 10 ? x.type() : DataType::Bool, 1, x.shape())};
}

}  // namespace

Operators elementwiseOperators() {
  using enum ScalarOp;
  using enum Precision;
  return {
      {"Abs", "number", unary<Abs>},
      {"Acos", "float", unary<Acos>},
      {"Acosh", "float", unary<Acosh>},
      {"Add", "number same", combine<Add>},
      {"And", "bool same", combine<And>},
      {"Asin", "float", unary<Asin>},
      {"Asinh", "float", unary<Asinh>},
      {"Atan", "float", unary<Atan>},
      {"Atanh", "float", unary<Atanh>},
      {"BitShift", "integer same", bitShift},
      {"BitwiseAnd", "integer same", combine<And>},
      {"BitwiseNot", "integer", bitwiseNot},
      {"BitwiseOr", "integer same", combine<Or>},
      {"BitwiseXor", "integer same", combine<Xor>},
      {"Cast", "any", [](Node& node) { return cast(node.input(0), node.type("to")); }},
      {"CastLike", "any any", [](Node& node) { return cast(node.input(0), node.input(1).type()); }},
      {"Ceil", "number", rounding<Ceil>},
      {"Clip", "number same? same?", clip},
      {"Cos", "float", unary<Cos>},
      {"Cosh", "float", unary<Cosh>},
      {"Div", "number same", combine<Div>},
      {"Dropout", "float float? bool?", dropout, AsGiven, "Inference only"},
      {"Equal", "any same", combine<Equal>},
      {"Erf", "float", unary<Erf>},
      {"Exp", "float", unary<Exp>},
      {"Expm1", "float", unary<Expm1>},
      {"Floor", "number", rounding<Floor>},
      {"Greater", "any same", [](Node& node) { return less(node.input(1), node.input(0)); }},
      {"GreaterOrEqual", "any same", [](Node& node) { return lessEqual(node.input(1), node.input(0)); }},
      {"Identity", "value", [](Node& node) { return node.input(0); }},
      {"IsInf", "float", isInf},
      {"IsNaN", "float", unary<IsNan>},
      {"Less", "any same", combine<Less>},
      {"LessOrEqual", "any same", combine<LessEqual>},
      {"Log", "float", unary<Log>},
      {"Log1p", "float", unary<Log1p>},
      {"Max", "any same*", combine<Max>},
      {"Mean", "float same*", [](Node& node) { return combineAll(node, Add) / node.inputs().size(); }, Widened},
      {"Min", "any same*", combine<Min>},
      {"Mod", "number same", modulo},
      {"Mul", "number same", combine<Mul>},
      {"Neg", "number", unary<Neg>},
      {"Not", "bool", [](Node& node) { return !node.input(0); }},
      {"Or", "bool same", combine<Or>},
      {"Pow", "number number", pow, Widened},
      {"Reciprocal", "float", [](Node& node) { return 1 / node.input(0); }},
      {"Round", "number", rounding<Round>},
      {"Sign", "number", sign},
      {"Sin", "float", unary<Sin>},
      {"Sinh", "float", unary<Sinh>},
      {"Sqrt", "float", unary<Sqrt>},
      {"Sub", "number same", combine<Sub>},
      {"Sum", "number same*", combine<Add>},
      {"Tan", "float", unary<Tan>},
      {"Where", "bool any any", [](Node& node) { return select(node.input(0), node.input(1), node.input(2)); }},
      {"Xor", "bool same", combine<Xor>},
  };
}

}  // namespace tenon::lower
