// The table of scalar operations, and their evaluation on single values.
#pragma once

#include <math.h>  // NOLINT(modernize-deprecated-headers): scalar_math.h needs the overloads in the global namespace.

#include <cstring>
#include <span>

#include "ir/scalar_math.h"
#include "support/data_type.h"
#include "tenon/tensor.h"

// Enumerator, function in scalar_math.h, operand count, the types it takes.
// clang-format off
#define TENON_SCALAR_OPS(X)                                                                                    \
  X(Add, add, 2, Number) X(Sub, sub, 2, Number) X(Mul, mul, 2, Number) X(Div, div, 2, Number)                  \
  X(Rem, rem, 2, Number) X(Mod, mod, 2, Number) X(Pow, pow, 2, Number) X(Neg, neg, 1, Number)                  \
  X(Abs, abs, 1, Number) X(Min, min, 2, Any) X(Max, max, 2, Any)                                               \
  X(Equal, equal, 2, Any) X(Less, less, 2, Any) X(LessEqual, lessEqual, 2, Any) X(IsNan, isNan, 1, Real)       \
  X(And, bitAnd, 2, Bits) X(Or, bitOr, 2, Bits) X(Xor, bitXor, 2, Bits)                                        \
  X(ShiftLeft, shiftLeft, 2, Integer) X(ShiftRight, shiftRight, 2, Integer)                                    \
  X(Floor, floor, 1, Real) X(Ceil, ceil, 1, Real) X(Round, round, 1, Real) X(Sqrt, sqrt, 1, Real)              \
  X(Exp, exp, 1, Real) X(Expm1, expm1, 1, Real) X(Log, log, 1, Real) X(Log1p, log1p, 1, Real)                  \
  X(Erf, erf, 1, Real) X(Sigmoid, sigmoid, 1, Real)                                                            \
  X(Sin, sin, 1, Real) X(Cos, cos, 1, Real) X(Tan, tan, 1, Real)                                               \
  X(Asin, asin, 1, Real) X(Acos, acos, 1, Real) X(Atan, atan, 1, Real)                                         \
  X(Sinh, sinh, 1, Real) X(Cosh, cosh, 1, Real) X(Tanh, tanh, 1, Real)                                         \
  X(Asinh, asinh, 1, Real) X(Acosh, acosh, 1, Real) X(Atanh, atanh, 1, Real)
// clang-format on

namespace tenon::ir {

enum class ScalarOp : uint8_t {
#define TENON_ENUMERATOR(Name, function, arity, domain) Name,
  TENON_SCALAR_OPS(TENON_ENUMERATOR)
#undef TENON_ENUMERATOR
      Select,  ///< (condition, a, b).
  Cast,        ///< Converts to the result's type. It is the only operation that rounds to a 16-bit float.
};

enum class Domain : uint8_t { Any, Number, Real, Integer, Bits };

/// Whether an operation of that domain takes the computed type T.
template <typename T>
constexpr bool inDomain(Domain domain) {
  constexpr bool real = scalar::isReal<T>;
  constexpr bool truth = std::is_same_v<T, bool>;
  switch (domain) {
    case Domain::Number: return !truth;
    case Domain::Real: return real;
    case Domain::Integer: return !real && !truth;
    case Domain::Bits: return !real;
    default: return true;
  }
}

struct ScalarOpInfo {
  std::string_view function;
  size_t arity;
  Domain domain;
};

const ScalarOpInfo& infoOf(ScalarOp op);
bool accepts(ScalarOp op, DataType operand);
/// Whether the result is a bool, whatever the operands are.
bool isPredicate(ScalarOp op);

/// One element of any type.
class Scalar {
 public:
  Scalar() = default;

  /// `value`, converted to `type`.
  template <typename T>
  Scalar(DataType type, T value) : type_(type) {
    visitType(type, [&]<typename Stored>() {
      const auto stored = convert<Stored>(value);
      std::memcpy(&bits_, &stored, sizeof stored);
    });
  }

  /// The element at a row-major offset.
  static Scalar at(const Tensor& tensor, int64_t offset);

  DataType type() const { return type_; }
  /// The element's bytes, padded with zeros.
  uint64_t bits() const { return bits_; }

  template <typename T>
  T as() const {
    return visitType(type_, [&]<typename Stored>() {
      Stored stored;
      std::memcpy(&stored, &bits_, sizeof stored);
      return convert<T>(stored);
    });
  }

  bool operator==(const Scalar&) const = default;

 private:
  DataType type_ = DataType::Float32;
  uint64_t bits_ = 0;
};

/// A tensor of the given elements, which have that type.
Tensor toTensor(DataType type, Shape shape, std::span<const Scalar> elements);

Scalar evaluate(ScalarOp op, DataType result, std::span<const Scalar> operands);

/// The result of reducing nothing by Add, Mul, Min or Max.
Scalar identityOf(ScalarOp op, DataType type);

}  // namespace tenon::ir
