// Operators that sort, or that keep a running total.
#include "lower/operators.h"
#include "lower/subgraph.h"

namespace tenon::lower {
namespace {

using Total = ir::Scan::Kind;

Value totalsAlong(const Node& node, size_t axis, Total kind) {
  const Expr& length = node.input(0).size(axis);
  const auto ordered = [&](Value x) { return node.flag("reverse") ? slice(x, axis, length - 1, length, -1) : x; };
  Value totals = runningTotals(ordered(node.input(0)), axis, kind);
  if (node.flag("exclusive")) {
    const Value earlier = remap(totals, axis, length, [](const Expr& at) { return max(at - 1, 0); });
    totals = select(less(0, positions(node.scope(), totals.shape(), axis)), earlier, kind == Total::Product ? 1 : 0);
  }
  return ordered(totals);
}

/// An axis that is known only in a run selects among the results for all axes.
Value cumulative(const Node& node, Total kind) {
  const size_t rank = node.input(0, 1).rank();
  const AxisList axes(node.scope(), node.integers(1, 1), rank);
  Value result = totalsAlong(node, 0, kind);
  for (size_t axis = 1; axis < rank; ++axis) {
    result = select(iota(node.scope(), DataType::Bool, {}, axes.contains(axis)), totalsAlong(node, axis, kind), result);
  }
  return result;
}

Value logCumSumExp(Node& node) {
  return runningTotals(node.input(0), node.axis(node.input(0).rank(), 0), Total::LogSumExp);
}

Values topK(Node& node) {
  const Value x = node.input(0, 1);
  const size_t axis = node.axis(x.rank(), -1);
  const Expr given = node.opset() < 10 ? node.integer("k") : node.integers(1, 1).front();
  const Rule rule("k is {}, but must be from 0 to {}", given, x.size(axis));
  node.require(lessEqual(given, x.size(axis)), rule);
  const Value order = sortedPositions(x, axis, node.flag("largest", true));
  const Value best = slice(order, axis, 0, node.scope().nonNegative(given, rule));
  return {takeAlong(x, axis, best), best};
}

/// The positions that put a matrix's rows in lexicographic order: a stable sort by each column, from the last.
Value orderOfRows(Value rows) {
  if (rows.size(1) == 1) return sortedPositions(flatten(rows), 0);
  return iterate(rows.scope(), rows.size(1), {positions(rows.scope(), {rows.size(0)}, 0)},
                 [&](Iteration& iteration) {
                   Value& order = iteration.carried[0];
                   const Value column = take(iteration(rows), 1, (rows.size(1) - 1) - iteration.number);
                   order = take(order, 0, sortedPositions(take(column, 0, order), 0));
                 })
      .front();
}

Values unique(Node& node) {
  Scope& scope = node.scope();
  const Value x = node.has("axis") ? node.input(0) : flatten(node.input(0));
  const size_t axis = node.axis(x.rank(), 0);
  const Expr& length = x.size(axis);
  const Value moved = moveAxis(x, axis, 0);
  const Value rows = reshape(moved, {length, sym::product(part(moved.shape(), 1))});
  const Value order = orderOfRows(rows);
  const Value sorted = take(rows, 0, order);
  const Value previous = remap(sorted, 0, length, [](const Expr& at) { return max(at - 1, 0); });
  const Value startsRun = flatten(maximum(!equal(sorted, previous), {1})) | equal(positions(scope, {length}, 0), 0);
  const Value run = runningTotals(cast(startsRun, DataType::Int64), 0, Total::Sum) - 1;

  Value firsts = take(order, 0, positionsOfTrue(startsRun));
  Value inverse = flatten(scatterRows(fill(scope, DataType::Int64, 0, {length, 1}), order, insertAxis(run, 1)));
  if (!node.flag("sorted", true)) {
    const Value byAppearance = sortedPositions(firsts, 0);
    firsts = take(firsts, 0, byAppearance);
    inverse = take(sortedPositions(byAppearance, 0), 0, inverse);
  }
  const Value counts = scatterRows(fill(scope, DataType::Int64, 0, {firsts.size(0), 1}), inverse,
                                   fill(scope, DataType::Int64, 1, {length, 1}), ScalarOp::Add);
  return {take(x, axis, firsts), firsts, inverse, flatten(counts)};
}

}  // namespace

Operators orderingOperators() {
  return {
      {"CumProd", "number index", [](Node& node) { return cumulative(node, Total::Product); }},
      {"CumSum", "number index", [](Node& node) { return cumulative(node, Total::Sum); }},
      {"LogCumSumExp", "float", logCumSumExp},
      {"TopK", "number index?", topK, Precision::AsGiven, "Sorts the whole axis, of any length"},
      {"Unique", "any", unique},
  };
}

}  // namespace tenon::lower
