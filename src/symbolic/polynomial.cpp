// Sums, products and long division of polynomials over atoms.
#include <algorithm>

#include "support/error.h"
#include "symbolic/memo.h"
#include "symbolic/node.h"

namespace tenon::sym {
namespace {

bool leads(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, precedes);
}

/// The terms, with the offset as a last one that has no factors.
std::vector<Term> allTerms(const Expr& expr) {
  std::vector<Term> terms = expr.terms();
  if (expr.offset() != 0) terms.push_back({expr.offset(), {}});
  return terms;
}

std::optional<Term> divideTerm(const Term& dividend, const Term& divisor) {
  if (divisor.coefficient != -1 && dividend.coefficient % divisor.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(dividend.factors, divisor.factors, precedes)) return std::nullopt;
  Term quotient{floorDivide(dividend.coefficient, divisor.coefficient), {}};
  std::ranges::set_difference(dividend.factors, divisor.factors, std::back_inserter(quotient.factors), precedes);
  return quotient;
}

/// Long division in one pass, since no term of the dividend then disturbs another.
Division divideByTerm(const Expr& dividend, const Term& divisor) {
  std::vector<Term> quotient;
  std::vector<Term> remainder;
  for (Term& term : allTerms(dividend)) {
    std::optional<Term> part = divideTerm(term, divisor);
    (part ? quotient : remainder).push_back(std::move(part ? *part : term));
  }
  if (quotient.empty()) return {0, dividend};
  return {ExprNode::sum(0, std::move(quotient)), ExprNode::sum(0, std::move(remainder))};
}

}  // namespace

int64_t checkedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Overflow(fmt::format("a size overflows 64 bits: {} + {}", a, b));
  return sum;
}

int64_t checkedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Overflow(fmt::format("a size overflows 64 bits: {} * {}", a, b));
  return product;
}

int64_t floorDivide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return checkedMul(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Expr ExprNode::sum(int64_t offset, std::vector<Term> terms) {
  std::ranges::sort(terms, leads);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checkedAdd(offset, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checkedAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  const bool isAtom = offset == 0 && merged.size() == 1 && merged[0].coefficient == 1 && merged[0].factors.size() == 1;
  return isAtom ? merged[0].factors[0] : intern({.offset = offset, .terms = std::move(merged)});
}

Expr Term::toExpr() const { return ExprNode::sum(0, {*this}); }

std::vector<Expr> atomsOf(const Expr& expr) {
  if (expr.kind() != Kind::Sum) return {expr};
  std::vector<Expr> atoms;
  for (const Term& term : ExprNode::of(expr).terms) {
    for (const Expr& factor : term.factors) {
      if (std::ranges::find(atoms, factor) == atoms.end()) atoms.push_back(factor);
    }
  }
  return atoms;
}

Expr operator+(const Expr& a, const Expr& b) {
  if (a.constant() == 0) return b;
  if (b.constant() == 0) return a;
  thread_local Memo<Expr> memo;
  return memo.recall(a, {&b, 1}, [&] {
    std::vector<Term> terms = a.terms();
    std::ranges::move(b.terms(), std::back_inserter(terms));
    return ExprNode::sum(checkedAdd(a.offset(), b.offset()), std::move(terms));
  });
}

Expr operator-(const Expr& a) { return a * -1; }
Expr operator-(const Expr& a, const Expr& b) { return a == b ? 0 : a + -b; }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.constant() == 1) return b;
  if (b.constant() == 1) return a;
  thread_local Memo<Expr> memo;
  return memo.recall(a, {&b, 1}, [&] {
    std::vector<Term> terms;
    const std::vector<Term> rights = allTerms(b);
    for (const Term& left : allTerms(a)) {
      for (const Term& right : rights) {
        Term& term = terms.emplace_back(Term{checkedMul(left.coefficient, right.coefficient), {}});
        std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), precedes);
      }
    }
    return ExprNode::sum(0, std::move(terms));
  });
}

Division longDivide(const Expr& dividend, const Expr& divisor) {
  Division result{0, dividend};
  if (divisor.constant() == 0) return result;
  const std::vector<Term> divisors = allTerms(divisor);
  const Term& leading = divisors.front();
  if (divisors.size() == 1) return divideByTerm(dividend, leading);
  while (true) {
    std::optional<Term> next;
    for (const Term& term : allTerms(result.remainder)) {
      if ((next = divideTerm(term, leading))) break;
    }
    if (!next) return result;
    result = {result.quotient + next->toExpr(), result.remainder - next->toExpr() * divisor};
  }
}

std::optional<Expr> divideExactly(const Expr& a, const Expr& b) {
  if (b.constant() == 0) return std::nullopt;
  Division division = longDivide(a, b);
  if (division.remainder != 0) return std::nullopt;
  return division.quotient;
}

bool provablyMultiple(const Expr& a, int64_t divisor) {
  const auto isMultiple = [&](const Expr& atom) {
    if (atom.kind() != Kind::Min && atom.kind() != Kind::Max && atom.kind() != Kind::Select) return false;
    return std::ranges::all_of(std::span(atom.operands()).last(2),
                               [&](const Expr& e) { return provablyMultiple(e, divisor); });
  };
  return std::ranges::all_of(allTerms(a), [&](const Term& term) {
    return term.coefficient % divisor == 0 || std::ranges::any_of(term.factors, isMultiple);
  });
}

std::optional<Expr> strideAlong(const Expr& expr, int axis) {
  std::vector<Term> stride;
  const auto varies = [&](const Expr& factor) { return factor.usesAxis(axis); };
  for (Term& term : expr.terms()) {
    const auto index = std::ranges::find_if(term.factors, varies);
    if (index == term.factors.end()) continue;
    if (index->kind() != Kind::Index || std::ranges::count_if(term.factors, varies) > 1) return std::nullopt;
    term.factors.erase(index);
    stride.push_back(std::move(term));
  }
  return ExprNode::sum(0, std::move(stride));
}

}  // namespace tenon::sym
