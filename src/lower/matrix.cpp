// MatMul, Gemm and Einsum.
#include "lower/matrix.h"

#include <algorithm>
#include <cctype>

#include "lower/operators.h"
#include "lower/subgraph.h"

namespace tenon::lower {
namespace {

/// From [..., M, K] and [..., N, K], with equal leading sizes.
Value contract(Value a, Value b, DataType result) {
  return {a.scope(), a.builder().matMul(a.node(), b.node(), result)};
}

Value gemm(Node& node) {
  const Value a = node.input(0, 1);
  const Value b = node.input(1, 2, 2);
  const DataType type = computedType(a.type());
  const auto scaled = [&](Value x, double factor) {
    return isFloat(type) || factor == 1 ? x * factor : cast(cast(x, DataType::Float64) * factor, type);
  };
  const Value product =
      matMul(node.flag("transA") && a.rank() > 1 ? transposed(a) : a, node.flag("transB") ? transposed(b) : b, type);
  Value y = scaled(product, node.real("alpha", 1));
  if (node.hasInput(2) && node.real("beta", 1) != 0) {
    y = y + broadcastTo(scaled(widen(node.input(2)), node.real("beta", 1)), y.shape());
  }
  return cast(y, a.type());
}

/// An operand of Einsum, with a label for each axis. The axes under an ellipsis get labels that are not letters.
struct Term {
  Value value;
  std::string labels;
};

using LabelSizes = std::map<char, Expr>;

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }
bool isLetter(char label) { return std::isalpha(static_cast<unsigned char>(label)) != 0; }

/// The distinct labels for which `keep` is true, in order.
std::string filter(std::string_view labels, const std::function<bool(char)>& keep) {
  std::string kept;
  for (const char label : labels) {
    if (!has(kept, label) && keep(label)) kept += label;
  }
  return kept;
}

/// Replaces the ellipsis, if there is one, with labels that count down to 1, so that they align from the back.
std::string expandEllipsis(std::string_view text, size_t axes) {
  const size_t at = text.find("...");
  std::string labels(text);
  if (at != std::string_view::npos) labels.erase(at, 3);
  if (!std::ranges::all_of(labels, isLetter)) fail("'{}' in the equation must be letters and at most one '...'", text);
  for (size_t axis = 1; at != std::string_view::npos && axis <= axes; ++axis)
    labels.insert(at, 1, static_cast<char>(axis));
  return labels;
}

Dims sizesOf(std::string_view labels, const LabelSizes& sizes) {
  Dims shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

/// The term with just these axes: a label that it repeats reads a diagonal, and one that it lacks broadcasts.
Value arrange(const Term& term, std::string_view labels, const LabelSizes& sizes) {
  const Dims shape = sizesOf(labels, sizes);
  const Dims at = sym::indicesOf(shape);
  Dims position;
  for (const char label : term.labels) position.push_back(at[labels.find(label)]);
  return view(broadcastTo(term.value, sizesOf(term.labels, sizes)), shape, position);
}

/// Sums over the labels that are not `needed`.
Term keepOnly(const Term& term, std::string_view needed, const LabelSizes& sizes) {
  const std::string kept = filter(term.labels, [&](char label) { return has(needed, label); });
  const std::string all = kept + filter(term.labels, [&](char label) { return !has(needed, label); });
  const Value total = sum(widen(arrange(term, all, sizes)), axesBetween(kept.size(), all.size()));
  return {reshape(cast(total, term.value.type()), sizesOf(kept, sizes)), kept};
}

Term multiply(Term a, Term b, const std::string& needed, const LabelSizes& sizes) {
  a = keepOnly(a, needed + b.labels, sizes);
  b = keepOnly(b, needed + a.labels, sizes);
  const std::string batch = filter(a.labels, [&](char label) { return has(b.labels, label) && has(needed, label); });
  const std::string inner = filter(a.labels, [&](char label) { return !has(needed, label); });
  const std::string rows = filter(a.labels, [&](char label) { return !has(b.labels, label); });
  const std::string columns = filter(b.labels, [&](char label) { return !has(a.labels, label); });
  const std::string labels = batch + rows + columns;
  if (inner.empty()) return {arrange(a, labels, sizes) * arrange(b, labels, sizes), labels};

  const auto matrices = [&](const Term& term, const std::string& outer) {
    const Dims matrix{sym::product(sizesOf(outer, sizes)), sym::product(sizesOf(inner, sizes))};
    return reshape(arrange(term, batch + outer + inner, sizes), join({sizesOf(batch, sizes), matrix}));
  };
  return {reshape(contract(matrices(a, rows), matrices(b, columns), a.value.type()), sizesOf(labels, sizes)), labels};
}

std::vector<Term> parseTerms(std::string_view text, const Values& inputs) {
  if (static_cast<size_t>(std::ranges::count(text, ',')) + 1 != inputs.size()) {
    fail("the equation must have a term for each of the {} inputs", inputs.size());
  }
  std::vector<Term> terms;
  for (const Value& input : inputs) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    const size_t letters = std::ranges::count_if(term, isLetter);
    terms.push_back({input, expandEllipsis(term, input.rank() - std::min(letters, input.rank()))});
    if (terms.back().labels.size() != input.rank()) {
      fail("'{}' in the equation does not fit the shape {}", term, sym::toString(input.shape()));
    }
  }
  return terms;
}

/// `text` follows the arrow. Without one, the result has the letters that occur once, sorted.
std::string parseResult(std::optional<std::string> text, const std::string& allLabels) {
  if (!text) {
    text = filter(allLabels, [&](char label) { return isLetter(label) && std::ranges::count(allLabels, label) == 1; });
    std::ranges::sort(*text);
    text->insert(0, "...");
  }
  std::string labels = expandEllipsis(*text, filter(allLabels, std::not_fn(isLetter)).size());
  if (filter(labels, [&](char label) { return has(allLabels, label); }) != labels) {
    fail("the equation's result '{}' repeats a letter, or has one that no input has", *text);
  }
  return labels;
}

Value einsum(Node& node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Term> terms = parseTerms(equation.substr(0, arrow), node.inputs());

  LabelSizes sizes;
  std::string remaining;
  for (const Term& term : terms) {
    remaining += term.labels;
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      Expr& size = sizes.try_emplace(term.labels[axis], 1).first->second;
      size = commonShape(node.scope(), {size}, {term.value.size(axis)}).front();
    }
  }
  const std::string result =
      parseResult(arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), remaining);

  std::optional<Term> product;
  for (const Term& term : terms) {
    remaining.erase(0, term.labels.size());
    product = product ? multiply(*product, term, result + remaining, sizes) : term;
  }
  return arrange(keepOnly(product.value(), result, sizes), result, sizes);
}

/// The weights are read where they lie, a row of products for each choice of a group.
Value groupedMatMul(Node& node) {
  const Value x = node.input(0, 2, 2);
  const Value given = node.flag("transB") ? node.input(1, 3, 3) : transposed(node.input(1, 3, 3));
  const Value weights = conform(given, replaced(given.shape(), 2, x.size(1)), "the weights");
  const Value groups =
      conform(cast(node.input(2), DataType::Int64), {x.size(0), node.input(2, 2, 2).size(1)}, "the indices");
  const Value products = take(weights, 0, groups) * insertAxis(insertAxis(x, 1), 1);
  const Value y = reshape(sum(products, {3}), part(products.shape(), 0, 3));
  return node.hasInput(3) ? y + take(conform(node.input(3), part(weights.shape(), 0, 2), "the bias"), 0, groups) : y;
}

/// Gaussian elimination with partial pivoting.
Value determinant(Node& node) {
  const Dims leading = part(node.input(0, 2).shape(), 0, node.input(0).rank() - 2);
  const Expr& size = node.input(0).shape().back();
  const Value matrices =
      reshape(conform(node.input(0), join({leading, {size, size}}), "the input"), {sym::product(leading), size, size});
  const auto eliminate = [&](Iteration& iteration) {
    const Value k = iteration.number;
    const Value a = iteration.carried[1];
    const Value row = positions(k.scope(), {a.size(0), size, 1}, 1);
    const Value weight = select(less(row, k), -1, abs(insertAxis(take(a, 2, k), 2)));
    const Value best = minimum(select(less(weight, maximum(weight, {1})), size - 1, max(row, k)), {1});
    const Value source = select(equal(row, k), best, select(equal(row, best), k, row));
    const Value swapped = takeAlong(a, 1, broadcastTo(source, a.shape()));
    const Value column = insertAxis(take(swapped, 2, k), 2);
    const Value pivot = insertAxis(take(column, 1, k), 1);
    iteration.carried = {iteration.carried[0] * select(equal(best, k), pivot, -pivot),
                         swapped - select(equal(pivot, 0), 0, column / pivot) * insertAxis(take(swapped, 1, k), 1)};
  };
  const Value one = fill(node.scope(), matrices.type(), 1, {matrices.size(0), 1, 1});
  return reshape(iterate(node.scope(), size, {one, matrices}, eliminate).front(), leading);
}

}  // namespace

Value matMul(Value a, Value b, DataType result) {
  const Expr depth = b.size(b.rank() - std::min<size_t>(b.rank(), 2));
  a.scope().requireEqual(a.shape().back(), depth, {"inner sizes differ: {} x {}", a.shape(), b.shape()});
  a = remap(a, a.rank() - 1, depth, std::identity());
  const Value left = a.rank() == 1 ? insertAxis(a, 0) : a;
  const Value right = b.rank() == 1 ? insertAxis(b, 0) : transposed(b);

  const Dims rightBatch = part(right.shape(), 0, right.rank() - 2);
  const Dims batch = commonShape(a.scope(), part(left.shape(), 0, left.rank() - 2), rightBatch);
  const Expr& rows = left.size(left.rank() - 2);
  const Expr& columns = right.size(right.rank() - 2);
  const Dims shape = join({batch, Dims(a.rank() > 1 ? 1 : 0, rows), Dims(b.rank() > 1 ? 1 : 0, columns)});

  // One matrix on the right serves every row on the left, however they are batched.
  if (sym::product(rightBatch) == 1) {
    return reshape(
        contract(reshape(left, {sym::product(batch) * rows, depth}), reshape(right, {columns, depth}), result), shape);
  }
  const Value product = contract(broadcastTo(left, join({batch, {rows, depth}})),
                                 broadcastTo(right, join({batch, {columns, depth}})), result);
  return reshape(product, shape);
}

Operators matrixOperators() {
  return {
      {"Det", "float", determinant, Precision::Widened},
      {"Einsum", "number same*", einsum, Precision::AsGiven, "Multiplies from left to right"},
      {"Gemm", "number same same?", gemm},
      {"GroupedMatMul", "float same index same?", groupedMatMul, Precision::Widened, "Uses no tensor cores"},
      {"MatMul", "number same", [](Node& node) { return matMul(node.input(0, 1), node.input(1, 1)); }},
  };
}

}  // namespace tenon::lower
