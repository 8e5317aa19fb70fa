// Integer expressions for shapes and indices: interned polynomials in a canonical form, with ranges.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon::sym {

/// Inclusive bounds. The limits of int64_t stand for no bound.
struct Range {
  static constexpr int64_t lowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t highest = std::numeric_limits<int64_t>::max();

  int64_t min = lowest;
  int64_t max = highest;

  bool operator==(const Range&) const = default;
};

enum class Kind : uint8_t {
  Sum,       ///< A constant plus terms. The other kinds are atoms, from which terms are made.
  Symbol,    ///< A size that is known when the engine runs.
  Index,     ///< A position along an axis; its operand is the axis's extent.
  FloorDiv,  ///< Rounds down. Division by zero gives zero.
  Mod,       ///< a - b * floorDiv(a, b).
  Min,
  Max,
  Select,  ///< operands[0] >= 0 ? operands[1] : operands[2].
};

struct Term;
struct ExprNode;

/// The value of each symbol, by its id.
using Bindings = std::vector<int64_t>;

/// An immutable expression. Equal forms are the same object, so == is cheap, and true only if the values are always
/// equal. Arithmetic throws if a coefficient overflows.
class Expr {
 public:
  Expr(int64_t value = 0);  // NOLINT(google-explicit-constructor): integers are expressions.

  /// A symbol whose range holds a single value is that constant.
  static Expr symbol(int id, std::string name, Range range);

  /// Takes the values from 0 to extent - 1; it is the constant 0 if the extent is 1.
  static Expr index(int axis, const Expr& extent);

  Kind kind() const;
  /// Of a symbol, or the axis of an index.
  int id() const;
  const std::string& name() const;
  const std::vector<Expr>& operands() const;

  /// Any expression is offset() plus the sum of terms().
  int64_t offset() const;
  std::vector<Term> terms() const;

  std::optional<int64_t> constant() const;
  Range range() const;
  /// Depends on the form alone, so it is the same in every process.
  uint64_t hash() const;

  /// Bit k is set if the index of axis k occurs.
  uint64_t axes() const;
  bool usesAxis(int axis) const { return (axes() >> axis & 1U) != 0; }
  /// One more than the highest id of a symbol that occurs, or zero.
  int symbolCount() const;

  /// How many parts it has when written out. In an expression of indices, a part without any counts as one.
  int64_t length() const;

  int64_t evaluate(std::span<const int64_t> symbols, std::span<const int64_t> indices = {}) const;
  std::string toString() const;

  bool operator==(const Expr& other) const { return node_ == other.node_; }

 private:
  friend struct ExprNode;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  std::shared_ptr<const ExprNode> node_;
};

/// A coefficient times a product of atoms.
struct Term {
  int64_t coefficient;
  std::vector<Expr> factors;

  Expr toExpr() const;
  bool operator==(const Term&) const = default;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr floorDiv(const Expr& a, const Expr& b);
/// For a positive divisor.
Expr ceilDiv(const Expr& a, const Expr& b);
Expr mod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// max(min(value, high), low).
Expr clamp(const Expr& value, const Expr& low, const Expr& high);
/// test >= 0 ? a : b.
Expr selectNonNegative(const Expr& test, const Expr& a, const Expr& b);

/// Truth values are 0 and 1, so that `a * b` is "and", `max(a, b)` is "or" and `1 - a` is "not".
Expr lessEqual(const Expr& a, const Expr& b);
Expr less(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr select(const Expr& truth, const Expr& a, const Expr& b);

/// True only if it holds for every value of the symbols and indices.
bool provablyLessEqual(const Expr& a, const Expr& b);
bool provablyMultiple(const Expr& a, int64_t divisor);

/// q such that a == q * b as polynomials.
std::optional<Expr> divideExactly(const Expr& a, const Expr& b);

/// Replaces each atom for which `replace` returns something, and simplifies.
Expr substitute(const Expr& expr, const std::function<std::optional<Expr>(const Expr& atom)>& replace);

/// Replaces the index of axis k with values[k].
Expr substituteIndices(const Expr& expr, std::span<const Expr> values);

/// s such that expr == s * index + rest, where neither s nor rest uses the axis.
std::optional<Expr> strideAlong(const Expr& expr, int axis);

/// Joins quotients and remainders where that is simpler: (x / n) * n + x % n becomes x.
Expr recombine(const Expr& expr);

}  // namespace tenon::sym
