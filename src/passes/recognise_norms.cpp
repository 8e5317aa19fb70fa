// Finds x / sqrt(mean(x x) + epsilon), and the same on x - mean(x).
#include <cmath>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace tenon::passes {
namespace {

/// The tensor that `value` repeats along some of its axes.
Value skipBroadcast(Value value) {
  const auto [base, position] = ir::peel(value);
  return base->rank() == value->rank() && position == sym::indicesOf(base->shape) ? base : value;
}

/// The sum under a mean.
Value matchMean(Value value) {
  const auto scaled = matchScaling(skipCasts(skipBroadcast(value)));
  const auto* sum = scaled ? scaled->tensor->as<ir::Reduce>() : nullptr;
  if (sum == nullptr || sum->op != ScalarOp::Add) return nullptr;
  Expr count = 1;
  for (const size_t axis : sum->axes) count = count * scaled->tensor->inputs[0]->shape[axis];
  const bool isMean = count.constant() && std::abs(scaled->number * static_cast<double>(count.offset()) - 1) < 1e-6;
  return isMean ? scaled->tensor : nullptr;
}

/// Matches a division, or a multiplication by a reciprocal.
std::optional<std::pair<Value, Value>> matchQuotient(Value value) {
  if (value->isMap(ScalarOp::Div)) return std::pair(value->inputs[0], skipBroadcast(value->inputs[1]));
  for (size_t k = 0; k < 2 && value->isMap(ScalarOp::Mul); ++k) {
    Value factor = skipBroadcast(value->inputs[k]);
    if (factor->isMap(ScalarOp::Div) && uniformNumber(factor->inputs[0]) == 1.0)
      return std::pair(value->inputs[1 - k], factor->inputs[1]);
  }
  return std::nullopt;
}

Value recognise(Rewriter& rewriter, Value node) {
  const auto quotient = matchQuotient(node);
  if (!quotient || !quotient->second->isMap(ScalarOp::Sqrt)) return nullptr;
  const auto [x, deviation] = *quotient;
  const auto padded = matchWithNumber(deviation->inputs[0], ScalarOp::Add);
  Value squares = padded ? matchMean(padded->tensor) : nullptr;
  if (squares == nullptr) return nullptr;
  Value square = skipCasts(squares->inputs[0]);
  if (!square->isMap(ScalarOp::Mul) || square->inputs != std::vector{x, x}) return nullptr;

  const std::vector<size_t>& axes = squares->as<ir::Reduce>()->axes;
  Value sum = x->isMap(ScalarOp::Sub) ? matchMean(x->inputs[1]) : nullptr;
  const bool centered =
      sum != nullptr && skipCasts(sum->inputs[0]) == skipCasts(x->inputs[0]) && sum->as<ir::Reduce>()->axes == axes;
  rewriter.standFor({centered ? sum : square, square, squares, deviation->inputs[0], deviation, node});
  const auto kind = centered ? ir::Norm::Kind::Layer : ir::Norm::Kind::RootMeanSquare;
  return rewriter.norm(rewriter.mapped(centered ? x->inputs[0] : x), {kind, axes, padded->number});
}

}  // namespace

ir::Graph recogniseNorms(const ir::Graph& graph) {
  Rewriter rewriter(graph, recogniseNorms);
  return rewriter.run([&](Value node) { return recognise(rewriter, node); });
}

}  // namespace tenon::passes
