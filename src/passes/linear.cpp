#include "passes/linear.h"

#include <algorithm>

namespace tenon::passes {

bool isLinear(Value node) {
  return node->is<ir::MatMul>() && node->rank() == 2 && !node->isConstant && node->inputs[1]->isConstant;
}

Value Linear::biasRow(Rewriter& rewriter) const {
  const Dims row{product->shape[1]};
  if (bias == nullptr) return rewriter.fill(ir::Scalar(product->type, 0), row);
  const auto [base, position] = ir::peel(bias);
  Dims column(bias->rank(), 0);
  column.back() = Expr::index(0, row[0]);
  return rewriter.view(rewriter.mapped(base), row, sym::substituteIndices(position, column));
}

std::optional<Linear> matchLinear(Value end) {
  if (isLinear(end)) return Linear{end, end};
  for (size_t k = 0; k < 2 && end->isMap(ScalarOp::Add) && end->rank() > 0; ++k) {
    Value product = ir::isReshape(end->inputs[k]) ? skipView(end->inputs[k]) : end->inputs[k];
    const auto [base, position] = ir::peel(end->inputs[1 - k]);
    const uint64_t lastAxis = uint64_t{1} << (end->rank() - 1);
    const bool fixed = std::ranges::all_of(position, [](const Expr& at) { return at.symbolCount() == 0; });
    const bool perColumn = base->isConstant && fixed && (sym::axesOf(position) & ~lastAxis) == 0;
    if (isLinear(product) && product->shape.back() == end->shape.back() && perColumn)
      return Linear{product, end, end->inputs[1 - k]};
  }
  return std::nullopt;
}

}  // namespace tenon::passes
