// Division, minimum, maximum and selection, each simplified as it is made; and substitution through them.
#include <algorithm>
#include <numeric>

#include "symbolic/memo.h"
#include "symbolic/node.h"

namespace tenon::sym {
namespace {

bool provablyWithin(const Expr& value, const Expr& limit) {
  return provablyLessEqual(0, value) && provablyLessEqual(value + 1, limit);
}

size_t termCount(const Expr& expr) { return expr.terms().size() + (expr.offset() != 0 ? 1 : 0); }

/// Takes out of `a` the multiples of `b` that make it simpler.
Division takeMultiples(const Expr& a, const Expr& b) {
  Division split = longDivide(a, b);
  if (const auto divisor = b.constant()) {
    const int64_t carry = floorDivide(split.remainder.offset(), *divisor);
    return {split.quotient + carry, split.remainder - carry * b};
  }
  return termCount(split.remainder) < termCount(a) ? split : Division{0, a};
}

/// Factors of `b` that may also be the stride of one of the digits that make up `a`.
std::vector<Expr> commonFactors(const Expr& a, const Expr& b) {
  std::vector<Expr> factors;
  const auto consider = [&](const Expr& factor) {
    const bool known = std::ranges::find(factors, factor) != factors.end();
    if (!known && factor != 1 && factor != b && factor.axes() == 0 && factor.range().min >= 0)
      factors.push_back(factor);
  };
  for (const Expr& atom : atomsOf(a)) {
    const Expr stride = longDivide(a, atom).quotient;
    if (atom.axes() != 0 && divideExactly(b, stride)) consider(stride);
  }
  int64_t content = b.offset();
  for (const Term& term : b.terms()) content = std::gcd(content, term.coefficient);
  for (const Term& term : a.terms()) consider(std::gcd(content, term.coefficient));
  return factors;
}

Division divide(const Expr& a, const Expr& b);

/// Divides what has no multiples of `b` left in it.
Division divideRest(const Expr& a, const Expr& b) {
  if (a == 0 || provablyWithin(a, b)) return {0, a};
  if (b.range().min >= (a.axes() != 0 ? 0 : 1)) {
    // (g s + t) / (g c) is s / c when t is a digit below g.
    for (const Expr& factor : commonFactors(a, b)) {
      const auto [high, low] = takeMultiples(a, factor);
      if (high == 0 || (low != 0 && !provablyWithin(low, factor))) continue;
      const Division inner = divide(high, *divideExactly(b, factor));
      return {inner.quotient, inner.remainder * factor + low};
    }
    if (a.kind() == Kind::Mod && a.operands()[1].range().min >= (a.axes() != 0 ? 0 : 1)) {
      if (const auto times = divideExactly(a.operands()[1], b)) {
        const Division inner = divide(a.operands()[0], b);
        return {mod(inner.quotient, *times), inner.remainder};
      }
    }
    // (x / c + k) / b is (x + k c) / (c b).
    const Expr atom = a - a.offset();
    if (atom.kind() == Kind::FloorDiv && atom.operands()[1].range().min >= (atom == a ? 0 : 1)) {
      const Expr& c = atom.operands()[1];
      return {floorDiv(atom.operands()[0] + a.offset() * c, c * b), ExprNode::atom(Kind::Mod, {a, b})};
    }
  }
  Expr quotient = ExprNode::atom(Kind::FloorDiv, {a, b});
  return {quotient, quotient.constant() ? a - quotient * b : ExprNode::atom(Kind::Mod, {a, b})};
}

Division divide(const Expr& a, const Expr& b) {
  if (b == 0) return {0, a};
  if (b == 1) return {a, 0};
  if (b.range().max < 0) {
    const Division mirrored = divide(-a, -b);
    return {mirrored.quotient, -mirrored.remainder};
  }
  thread_local Memo<Division> memo;
  return memo.recall(a, {&b, 1}, [&] {
    const Division whole = takeMultiples(recombine(a), b);
    const Division rest = divideRest(whole.remainder, b);
    return Division{whole.quotient + rest.quotient, rest.remainder};
  });
}

Expr extremum(Kind kind, const Expr& a, const Expr& b) {
  const auto wins = [&](const Expr& x, const Expr& y) {
    return kind == Kind::Min ? provablyLessEqual(x, y) : provablyLessEqual(y, x);
  };
  if (wins(a, b)) return a;
  if (wins(b, a)) return b;
  for (const auto& [shifted, other] : {std::pair(a, b), std::pair(b, a)}) {
    // max(max(n - 1, 0) - 1, 0) is max(n - 2, 0).
    const int64_t shift = shifted.constant() ? 0 : shifted.offset();
    const Expr nested = shifted - shift;
    for (size_t k = 0; nested.kind() == kind && k < 2; ++k) {
      if (wins(other, nested.operands()[k] + shift)) return extremum(kind, nested.operands()[1 - k] + shift, other);
    }
  }
  return ExprNode::atom(kind, precedes(a, b) ? std::vector{a, b} : std::vector{b, a});
}

Expr rebuild(Kind kind, const std::vector<Expr>& operands) {
  switch (kind) {
    case Kind::FloorDiv: return floorDiv(operands[0], operands[1]);
    case Kind::Mod: return mod(operands[0], operands[1]);
    case Kind::Select: return selectNonNegative(operands[0], operands[1], operands[2]);
    default: return extremum(kind, operands[0], operands[1]);
  }
}

/// The polynomial `expr` with each atom mapped.
Expr mapAtoms(const Expr& expr, const std::function<Expr(const Expr&)>& map) {
  const std::vector<Expr> atoms = atomsOf(expr);
  std::vector<Expr> images;
  std::ranges::transform(atoms, std::back_inserter(images), map);
  if (images == atoms) return expr;
  Expr total = expr.offset();
  for (const Term& term : expr.terms()) {
    Expr product = term.coefficient;
    for (const Expr& factor : term.factors)
      product = product * images[std::ranges::find(atoms, factor) - atoms.begin()];
    total = total + product;
  }
  return total;
}

bool isDivision(const Expr& atom) { return atom.kind() == Kind::FloorDiv || atom.kind() == Kind::Mod; }

}  // namespace

Expr floorDiv(const Expr& a, const Expr& b) { return divide(a, b).quotient; }
Expr ceilDiv(const Expr& a, const Expr& b) { return floorDiv(a + b - 1, b); }
Expr mod(const Expr& a, const Expr& b) { return divide(a, b).remainder; }
Expr min(const Expr& a, const Expr& b) { return extremum(Kind::Min, a, b); }
Expr max(const Expr& a, const Expr& b) { return extremum(Kind::Max, a, b); }
Expr clamp(const Expr& value, const Expr& low, const Expr& high) { return max(min(value, high), low); }

Expr selectNonNegative(const Expr& test, const Expr& a, const Expr& b) {
  if (a == b || provablyLessEqual(0, test)) return a;
  if (provablyLessEqual(test, -1)) return b;
  // A test of a truth value is the test that made it.
  const std::vector<Expr> atoms = atomsOf(test);
  if (atoms.size() == 1 && atoms[0].kind() == Kind::Select) {
    const std::vector<Expr>& inner = atoms[0].operands();
    if (inner[1].constant() && inner[2].constant()) {
      const auto outcome = [&](const Expr& value) {
        return selectNonNegative(mapAtoms(test, [&](const Expr&) { return value; }), a, b);
      };
      return selectNonNegative(inner[0], outcome(inner[1]), outcome(inner[2]));
    }
  }
  return ExprNode::atom(Kind::Select, {test, a, b});
}

Expr lessEqual(const Expr& a, const Expr& b) {
  if (a.range().max <= b.range().min) return 1;
  if (a.range().min > b.range().max) return 0;
  return selectNonNegative(b - a, 1, 0);
}

Expr less(const Expr& a, const Expr& b) { return 1 - lessEqual(b, a); }
Expr equal(const Expr& a, const Expr& b) {
  if (a == b) return 1;
  // A multiple of four is never one, which matters to broadcasting.
  int64_t step = 0;
  for (const Expr& side : {a, b}) {
    for (const Term& term : side.terms())
      step = term.coefficient == Range::lowest ? 1 : std::gcd(step, term.coefficient);
  }
  if (step > 1 && (a.offset() % step - b.offset() % step) % step != 0) return 0;
  return lessEqual(a, b) * lessEqual(b, a);
}

Expr select(const Expr& truth, const Expr& a, const Expr& b) { return selectNonNegative(truth - 1, a, b); }

Expr substitute(const Expr& expr, const std::function<std::optional<Expr>(const Expr&)>& replace) {
  return mapAtoms(expr, [&](const Expr& atom) {
    if (auto replacement = replace(atom)) return *replacement;
    std::vector<Expr> operands;
    for (const Expr& operand : atom.operands()) operands.push_back(substitute(operand, replace));
    if (operands == atom.operands()) return atom;
    return atom.kind() == Kind::Index ? Expr::index(atom.id(), operands[0]) : rebuild(atom.kind(), operands);
  });
}

Expr substituteIndices(const Expr& expr, std::span<const Expr> values) {
  if (expr.axes() == 0) return expr;
  if (expr.kind() == Kind::Index) return recombine(values[expr.id()]);
  const auto replace = [&](const Expr& atom) -> std::optional<Expr> {
    if (atom.axes() == 0) return atom;
    if (atom.kind() == Kind::Index) return values[atom.id()];
    return std::nullopt;
  };
  thread_local Memo<Expr> memo;
  return memo.recall(expr, values, [&] { return recombine(substitute(expr, replace)); });
}

Expr recombine(const Expr& expr) {
  if (expr.kind() != Kind::Sum || expr.constant()) return expr;
  thread_local Memo<Expr> memo;
  return memo.recall(expr, {}, [&] {
    const std::vector<Expr> atoms = atomsOf(expr);
    const auto divisions = std::ranges::count_if(atoms, isDivision);
    for (const Expr& atom : atoms) {
      if (divisions < 2 || atom.kind() != Kind::Mod) continue;
      const Expr& a = atom.operands()[0];
      const Expr& b = atom.operands()[1];
      const Expr opened = a - b * floorDiv(a, b);
      const Expr joined = mapAtoms(expr, [&](const Expr& other) { return other == atom ? opened : other; });
      if (std::ranges::count_if(atomsOf(joined), isDivision) < divisions) return recombine(joined);
    }
    return expr;
  });
}

}  // namespace tenon::sym
