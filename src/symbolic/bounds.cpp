// Numeric ranges of expressions, and proofs of inequalities between them.
#include <algorithm>

#include "symbolic/memo.h"
#include "symbolic/node.h"

namespace tenon::sym {
namespace {

__extension__ using Wide = __int128;

int64_t saturate(Wide value) {
  if (value <= -Wide{Range::highest}) return Range::lowest;
  return static_cast<int64_t>(std::min(value, Wide{Range::highest}));
}

Range add(Range a, Range b) {
  return {a.min == Range::lowest || b.min == Range::lowest ? Range::lowest : saturate(Wide{a.min} + b.min),
          a.max == Range::highest || b.max == Range::highest ? Range::highest : saturate(Wide{a.max} + b.max)};
}

template <typename Operation>
Range corners(Range a, Range b, Operation operation) {
  const auto [low, high] =
      std::minmax({operation(a.min, b.min), operation(a.min, b.max), operation(a.max, b.min), operation(a.max, b.max)});
  return {low, high};
}

Range multiply(Range a, Range b) {
  return corners(a, b, [](int64_t x, int64_t y) { return saturate(Wide{x} * y); });
}

Range divide(Range a, Range b) {
  if (b.min < 0) return {};
  const Range quotient =
      corners(a, {std::max<int64_t>(b.min, 1), std::max<int64_t>(b.max, 1)}, [](int64_t x, int64_t y) {
        const bool unbounded = x == Range::lowest || x == Range::highest;
        return unbounded ? x : floorDivide(x, y);
      });
  if (b.min > 0) return quotient;
  return {std::min<int64_t>(quotient.min, 0), std::max<int64_t>(quotient.max, 0)};
}

Range below(Range limit) { return {0, limit.max == Range::highest ? limit.max : std::max<int64_t>(limit.max - 1, 0)}; }

/// A divisor that may be zero is so only where the indices divided by it have no values at all.
bool hasPositiveDivisor(const std::vector<Expr>& operands) {
  return operands[1].range().min >= (operands[0].axes() != 0 ? 0 : 1);
}

/// Proves expressions non-negative by replacing one atom after another with a bound on it.
class Prover {
 public:
  bool nonNegative(const Expr& expr) {
    if (expr.range().min >= 0) return true;
    if (expr.range().max < 0 || --budget_ < 0 || !isModest(expr)) return false;
    std::vector<Expr> atoms = atomsOf(expr);
    // An atom goes before those that it is made of, so that they can cancel once it is opened.
    std::ranges::stable_sort(atoms, std::greater{}, [](const Expr& atom) {
      return std::pair(atom.axes() != 0, atom.kind() != Kind::Symbol && atom.kind() != Kind::Index);
    });
    for (const Expr& atom : atoms) {
      const auto [factor, rest] = longDivide(expr, atom);
      const std::vector<Expr> inFactor = atomsOf(factor);
      const bool rising = factor.range().min >= 0;
      if (std::ranges::find(inFactor, atom) != inFactor.end() || (!rising && factor.range().max > 0)) continue;
      if (eliminate(atom, factor, rest, rising)) return true;
    }
    return false;
  }

 private:
  /// A proof that goes on from larger numbers would most likely overflow.
  static bool isModest(const Expr& expr) {
    const auto modest = [](int64_t value) { return value > -(int64_t{1} << 31) && value < int64_t{1} << 31; };
    return modest(expr.offset()) && std::ranges::all_of(expr.terms(), modest, &Term::coefficient);
  }

  /// Whether factor * atom + rest >= 0. It is least at the atom's lower bound if `rising`, else at its upper one.
  bool eliminate(const Expr& atom, const Expr& factor, const Expr& rest, bool rising) {
    const std::vector<Expr>& operands = atom.operands();
    if (!std::ranges::all_of(operands, isModest)) return false;
    const auto at = [&](const Expr& bound) { return isModest(bound) && nonNegative(factor * bound + rest); };
    switch (atom.kind()) {
      case Kind::Index: return at(rising ? 0 : operands[0] - 1);
      case Kind::Mod: return hasPositiveDivisor(operands) && at(rising ? 0 : operands[1] - 1);
      case Kind::Min:
      case Kind::Max:
        if ((atom.kind() == Kind::Min) == rising) return at(operands[0]) && at(operands[1]);
        return at(operands[0]) || at(operands[1]);
      case Kind::Select: return at(operands[1]) && at(operands[2]);
      case Kind::FloorDiv: {
        if (!hasPositiveDivisor(operands)) return false;
        // With q = a / b, a - b < b q <= a. The whole is an integer, so b times it need only exceed -b.
        const Expr& b = operands[1];
        if (nonNegative(factor * (rising ? operands[0] - b + 1 : operands[0]) + rest * b + b - 1)) return true;
        break;
      }
      default: break;
    }
    return at(rising ? atom.range().min : atom.range().max);
  }

  int budget_ = 24;
};

}  // namespace

Range rangeOf(const ExprNode& node) {
  const auto operand = [&](size_t k) { return node.operands[k].range(); };
  switch (node.kind) {
    case Kind::Sum: break;
    case Kind::Symbol: return node.range;
    case Kind::Index: return below(operand(0));
    case Kind::FloorDiv: return divide(operand(0), operand(1));
    case Kind::Mod:
      if (hasPositiveDivisor(node.operands)) return below(operand(1));
      return operand(0).min >= 0 && operand(1).min >= 0 ? Range{0, operand(0).max} : Range{};
    case Kind::Min: return {std::min(operand(0).min, operand(1).min), std::min(operand(0).max, operand(1).max)};
    case Kind::Max: return {std::max(operand(0).min, operand(1).min), std::max(operand(0).max, operand(1).max)};
    case Kind::Select: return {std::min(operand(1).min, operand(2).min), std::max(operand(1).max, operand(2).max)};
  }
  Range total{node.offset, node.offset};
  for (const Term& term : node.terms) {
    Range product{term.coefficient, term.coefficient};
    for (const Expr& factor : term.factors) product = multiply(product, factor.range());
    total = add(total, product);
  }
  return total;
}

bool provablyLessEqual(const Expr& a, const Expr& b) {
  if (a == b) return true;
  const Range left = a.range();
  const Range right = b.range();
  if (left.max <= right.min) return true;
  if (left.min > right.max) return false;
  thread_local Memo<bool> memo;
  return memo.recall(a, {&b, 1}, [&] {
    try {
      return Prover().nonNegative(b - a);
    } catch (const Overflow&) {
      return false;  // Only the proof needs such numbers.
    }
  });
}

}  // namespace tenon::sym
