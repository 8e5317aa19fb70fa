// Numbers the symbols of each round, and narrows or merges those of the inputs.
#include "lower/symbols.h"

#include <algorithm>

#include "support/error.h"

namespace tenon::lower {
namespace {

constexpr int64_t largestDimension = std::numeric_limits<int32_t>::max();
constexpr int lastRound = 12;

/// The symbol in `expr`, if there is just one.
std::optional<Expr> soleSymbolOf(const Expr& expr) {
  std::optional<Expr> found;
  bool several = false;
  substitute(expr, [&](const Expr& atom) -> std::optional<Expr> {
    if (atom.kind() == sym::Kind::Symbol) {
      several = several || (found && *found != atom);
      found = atom;
    }
    return std::nullopt;
  });
  return several ? std::nullopt : found;
}

bool failsThroughout(const Expr& condition, const Expr& symbol, sym::Range range) {
  const Expr narrowed = Expr::symbol(symbol.id(), symbol.name(), range);
  const auto replace = [&](const Expr& atom) { return atom == symbol ? std::optional(narrowed) : std::nullopt; };
  try {
    return substitute(condition, replace).range().max <= 0;
  } catch (const Error&) {
    return false;  // A power of the largest size overflows, which proves nothing.
  }
}

/// The largest count, up to `limit`, for which `fails` is true, by bisection.
int64_t longestRun(int64_t limit, const std::function<bool(int64_t)>& fails) {
  int64_t known = 0;
  if (limit == 0 || !fails(1)) return 0;
  while (known < limit) {
    const int64_t middle = known + (limit - known + 1) / 2;
    if (fails(middle)) {
      known = middle;
    } else {
      limit = middle - 1;
    }
  }
  return known;
}

}  // namespace

Symbols::Symbols(const std::vector<TensorDeclaration>& inputs) {
  std::map<std::string, size_t> named;
  for (const TensorDeclaration& input : inputs) {
    std::vector<size_t>& axes = variablesOfInput_.emplace_back();
    for (const Dimension& dimension : input.shape.value()) {
      const size_t next = variables_.size();
      if (!dimension.isDynamic()) {
        variables_.push_back({"", {dimension.size}, {dimension.size}, next});
      } else if (dimension.name.empty()) {
        variables_.push_back({fmt::format("{}[{}]", input.name, axes.size()), {0}, {largestDimension}, next});
      } else if (named.emplace(dimension.name, next).second) {
        variables_.push_back({dimension.name, {0}, {largestDimension}, next});
      }
      axes.push_back(variables_.size() > next ? next : named[dimension.name]);
    }
  }
}

std::vector<std::vector<InputDimension>> Symbols::beginRound() {
  ++round_;
  hasLearned_ = false;
  staleNodes_ = 0;
  count_ = 0;
  variableOfSymbol_.clear();

  Dims sizes;
  for (size_t index = 0; index < variables_.size(); ++index) {
    const Variable& variable = variables_[index];
    if (variable.parent != index) {
      sizes.push_back(sizes[variable.parent]);
    } else if (variable.low.value == variable.high.value) {
      sizes.emplace_back(variable.low.value);
    } else {
      sizes.push_back(fresh(variable.name, {variable.low.value, variable.high.value}));
      variableOfSymbol_.push_back(index);
    }
  }

  std::vector<std::vector<InputDimension>> inputs;
  for (const std::vector<size_t>& axes : variablesOfInput_) {
    inputs.emplace_back();
    for (const size_t variable : axes) inputs.back().push_back({sizes[variable], reasonFor(variable)});
  }
  return inputs;
}

void Symbols::countNode() {
  // Stale shapes grow with each layer, so it pays to stop soon. Later rounds go further, to gather more at once.
  if (hasLearned_ && ++staleNodes_ > int64_t{16} << round_) throw Stale{};
}

void Symbols::assume(const Expr& condition, const Reason& reason) {
  if (!isLearning() || condition.symbolCount() > inputCount()) return;
  const std::optional<Expr> symbol = soleSymbolOf(condition);
  if (!symbol) return;

  const sym::Range range = symbol->range();
  const int64_t below = longestRun(range.max - range.min, [&](int64_t count) {
    return failsThroughout(condition, *symbol, {range.min, range.min + count - 1});
  });
  const int64_t above = longestRun(range.max - range.min - below, [&](int64_t count) {
    return failsThroughout(condition, *symbol, {range.max - count + 1, range.max});
  });
  if (below == 0 && above == 0) return;
  const std::string why = reason();
  narrow(rootOf(variableOfSymbol_[symbol->id()]), {range.min + below, why}, {range.max - above, why});
}

void Symbols::assumeEqual(const Expr& a, const Expr& b, const Reason& reason) {
  const Expr difference = a - b;
  if (!isLearning() || difference.symbolCount() > inputCount() || difference.offset() != 0) return;
  const std::vector<sym::Term> terms = difference.terms();
  if (terms.size() != 2 || terms[0].coefficient != -terms[1].coefficient) return;

  std::vector<size_t> roots;
  for (const sym::Term& term : terms) {
    if (term.factors.size() != 1 || term.factors[0].kind() != sym::Kind::Symbol) return;
    roots.push_back(rootOf(variableOfSymbol_[term.factors[0].id()]));
  }
  const auto [kept, merged] = std::minmax(roots[0], roots[1]);
  if (kept == merged || !narrow(kept, variables_[merged].low, variables_[merged].high)) return;
  variables_[merged].parent = kept;
  variables_[merged].whyEqual = reason();
  hasLearned_ = true;
}

bool Symbols::isLearning() const { return round_ < lastRound; }

size_t Symbols::rootOf(size_t variable) const {
  while (variables_[variable].parent != variable) variable = variables_[variable].parent;
  return variable;
}

std::string Symbols::reasonFor(size_t variable) const {
  const Variable& root = variables_[rootOf(variable)];
  std::string all;
  for (const std::string& reason : {variables_[variable].whyEqual, root.low.reason, root.high.reason}) {
    if (all.find(reason) == std::string::npos) all += all.empty() ? reason : "; " + reason;
  }
  return all;
}

bool Symbols::narrow(size_t root, const Bound& low, const Bound& high) {
  Variable& variable = variables_[root];
  // The next round meets a contradiction as a check that never holds, and reports it at its node.
  if (low.value > variable.high.value || high.value < variable.low.value) return false;
  hasLearned_ = hasLearned_ || low.value > variable.low.value || high.value < variable.high.value;
  if (low.value > variable.low.value) variable.low = low;
  if (high.value < variable.high.value) variable.high = high;
  return true;
}

}  // namespace tenon::lower
