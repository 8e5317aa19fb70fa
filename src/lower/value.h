// Tensors with NumPy's arithmetic and broadcasting, so that an operator reads as its formula.
#pragma once

#include "lower/scope.h"

namespace tenon::lower {

using ir::ScalarOp;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// A tensor, and the scope in which what is computed from it goes. Between nodes it may be a sequence, or an optional
/// that holds nothing; one that holds something is just that thing.
class Value {
 public:
  Value(Scope& scope, ir::Value node) : scope_(&scope), node_(node) {}

  /// A sequence's length is known when the engine is built.
  static Value sequence(Scope& scope, const std::vector<Value>& items);
  static Value nothing(Scope& scope);

  bool isTensor() const { return contents_ == nullptr; }
  bool isSequence() const { return !isTensor() && contents_->has_value(); }
  std::vector<Value> items() const;

  Scope& scope() const { return *scope_; }
  ir::Builder& builder() const { return scope_->builder(); }
  ir::Value node() const { return node_; }
  DataType type() const { return node_->type; }
  const Dims& shape() const { return node_->shape; }
  size_t rank() const { return node_->rank(); }
  const Expr& size(size_t axis) const { return node_->shape.at(axis); }
  Expr count() const { return sym::product(shape()); }

 private:
  Scope* scope_;
  ir::Value node_;
  const Scope::Contents* contents_ = nullptr;
};

using Values = std::vector<Value>;

std::vector<ir::Value> nodesOf(const Values& values);

/// A tensor, or a number that takes the type of the tensors beside it.
struct Argument {
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Value value) : held(value) {}
  Argument(const Expr& number) : held(std::in_place_type<Expr>, number) {}
  template <typename T>
  requires std::is_arithmetic_v<T> Argument(T number) : held(std::in_place_type<double>, static_cast<double>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<Value, double, Expr> held;
};

Value fill(Scope& scope, DataType type, double value, const Dims& shape = {});
/// `formula` is written in the indices of `shape`.
Value iota(Scope& scope, DataType type, const Dims& shape, const Expr& formula);
/// Each element's own position along `axis`, as int64.
Value positions(Scope& scope, const Dims& shape, size_t axis);

/// The shape to which both broadcast.
Dims commonShape(Scope& scope, const Dims& a, const Dims& b);
/// Broadcasts in one direction only.
Value broadcastTo(Value value, const Dims& shape);

/// Broadcasts the arguments, of which at least one is a tensor, and requires one type that the operation takes.
Value map(ScalarOp op, const std::vector<Argument>& arguments);
Value select(Value condition, const Argument& a, const Argument& b);

Value cast(Value value, DataType type);
/// A 16-bit float as float32; anything else unchanged.
inline Value widen(Value value) { return cast(value, computedType(value.type())); }
/// Rounds a float to the nearest integer that `type` holds.
Value roundTo(Value value, DataType type);

inline Value operator+(const Argument& a, const Argument& b) { return map(ScalarOp::Add, {a, b}); }
inline Value operator-(const Argument& a, const Argument& b) { return map(ScalarOp::Sub, {a, b}); }
inline Value operator*(const Argument& a, const Argument& b) { return map(ScalarOp::Mul, {a, b}); }
inline Value operator/(const Argument& a, const Argument& b) { return map(ScalarOp::Div, {a, b}); }
inline Value operator&(Value a, Value b) { return map(ScalarOp::And, {a, b}); }
inline Value operator|(Value a, Value b) { return map(ScalarOp::Or, {a, b}); }
inline Value operator!(Value x) { return map(ScalarOp::Xor, {x, true}); }
inline Value operator-(Value x) { return map(ScalarOp::Neg, {x}); }

inline Value mod(const Argument& a, const Argument& b) { return map(ScalarOp::Mod, {a, b}); }
inline Value min(const Argument& a, const Argument& b) { return map(ScalarOp::Min, {a, b}); }
inline Value max(const Argument& a, const Argument& b) { return map(ScalarOp::Max, {a, b}); }
inline Value clamp(Value x, const Argument& low, const Argument& high) { return min(max(x, low), high); }
inline Value equal(const Argument& a, const Argument& b) { return map(ScalarOp::Equal, {a, b}); }
inline Value less(const Argument& a, const Argument& b) { return map(ScalarOp::Less, {a, b}); }
inline Value lessEqual(const Argument& a, const Argument& b) { return map(ScalarOp::LessEqual, {a, b}); }
inline Value isWithin(Value x, const Argument& low, const Argument& high) {
  return lessEqual(low, x) & lessEqual(x, high);
}

inline Value abs(Value x) { return map(ScalarOp::Abs, {x}); }
inline Value floor(Value x) { return map(ScalarOp::Floor, {x}); }
inline Value ceil(Value x) { return map(ScalarOp::Ceil, {x}); }
inline Value round(Value x) { return map(ScalarOp::Round, {x}); }
inline Value sqrt(Value x) { return map(ScalarOp::Sqrt, {x}); }
inline Value exp(Value x) { return map(ScalarOp::Exp, {x}); }
inline Value expm1(Value x) { return map(ScalarOp::Expm1, {x}); }
inline Value log(Value x) { return map(ScalarOp::Log, {x}); }
inline Value log1p(Value x) { return map(ScalarOp::Log1p, {x}); }
inline Value erf(Value x) { return map(ScalarOp::Erf, {x}); }
inline Value sigmoid(Value x) { return map(ScalarOp::Sigmoid, {x}); }
inline Value tanh(Value x) { return map(ScalarOp::Tanh, {x}); }
inline Value sin(Value x) { return map(ScalarOp::Sin, {x}); }
inline Value cos(Value x) { return map(ScalarOp::Cos, {x}); }
inline Value isNan(Value x) { return map(ScalarOp::IsNan, {x}); }
inline Value relu(Value x) { return max(x, 0); }
/// Uses products, roots and quotients for the common exponents.
Value power(Value base, double exponent);

using Axes = std::vector<size_t>;

/// The axes from `first` to just before `last`.
Axes axesBetween(size_t first, size_t last);
Dims sizesOf(Value value, const Axes& axes);

/// These keep the reduced axes, at size one.
Value reduce(ScalarOp op, Value value, Axes axes);
inline Value sum(Value value, const Axes& axes) { return reduce(ScalarOp::Add, value, axes); }
inline Value maximum(Value value, const Axes& axes) { return reduce(ScalarOp::Max, value, axes); }
inline Value minimum(Value value, const Axes& axes) { return reduce(ScalarOp::Min, value, axes); }
inline Value mean(Value value, const Axes& axes) { return sum(value, axes) / sym::product(sizesOf(value, axes)); }
Value normalize(Value value, ir::Norm::Kind kind, Axes axes, double epsilon = 0);

}  // namespace tenon::lower
