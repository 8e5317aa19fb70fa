#include "plan/operands.h"

#include <algorithm>

#include "ir/query.h"

namespace tenon::plan {
namespace {

enum class Need { Strided, Dense, Rows };

Need needOf(const ir::Node& node, size_t input) {
  if (node.is<ir::Gather>()) return Need::Strided;
  if (const auto* attention = node.as<ir::Attention>(); attention != nullptr && input >= 3) {
    return attention->biased && input == 3 ? Need::Strided : Need::Dense;
  }
  if (node.is<ir::Conv>() && input == 1) return Need::Dense;
  return node.isHeavy() ? Need::Rows : Need::Dense;
}

/// Long rows of a product are read faster from the start of a cache line.
int64_t alignedElements(const ir::Node& node, ir::Value value, const Target& target, bool isFreeToPad) {
  const auto size = static_cast<int64_t>(sizeOf(value->type));
  const bool wantsLines =
      isFreeToPad && node.is<ir::MatMul>() && value->shape.back().range().min > 2 * target.cacheLine / size;
  return std::max<int64_t>(1, std::max(wantsLines ? target.cacheLine : 0, target.operandAlignment) / size);
}

/// The rows of a product's weights, with room for kernels to read them in whole groups.
Expr roomyRows(const ir::Node& node, size_t input, const Target& target) {
  const Dims& shape = node.inputs[input]->shape;
  const bool grouped =
      target.weightRowGroup > 0 && node.is<ir::MatMul>() && input == 1 && node.inputs[1]->isConstant && shape[0] == 1;
  const Expr& rows = shape[shape.size() - 2];
  return grouped ? sym::ceilDiv(rows, target.weightRowGroup) * target.weightRowGroup : rows;
}

/// Whether a stride can be zero in a tensor that is not empty. A broadcast that is decided at run time selects it.
bool mayBroadcast(const Expr& stride) {
  return std::ranges::all_of(stride.terms(),
                             [](const sym::Term& term) {
                               return std::ranges::any_of(
                                   term.factors, [](const Expr& factor) { return factor.kind() == sym::Kind::Select; });
                             }) &&
         stride.offset() == 0;
}

}  // namespace

size_t directOperandCount(const ir::Node& node) {
  if (node.is<ir::Gather>()) return 1;
  if (node.is<ir::Scatter>()) return 2;
  return node.isHeavy() || node.standsAlone() || node.endsStage() ? node.inputs.size() : 0;
}

bool isReadable(const ir::Node& node, size_t input, const Layout& layout, const Target& target) {
  ir::Value value = node.inputs[input];
  const Dims& shape = value->shape;
  const Need need = needOf(node, input);
  if (need == Need::Strided) return true;
  if (need == Need::Dense) {
    const Dims indices = sym::indicesOf(shape);
    return layout.offsetOf(indices) == sym::offsetOf(indices, sym::rowMajorStrides(shape));
  }
  const ir::Value base = ir::peel(value).base;
  const bool isComputed = base->is<ir::Map>() && (base == value || ir::isReshape(value));
  const int64_t alignment = alignedElements(node, value, target, base->isConstant || isComputed);
  const auto isContiguous = [&](size_t axis) { return shape[axis] == 1 || layout.strides[axis] == 1; };
  size_t contiguous = shape.size() - 1;
  if (target.operandAlignment == 0 && node.is<ir::MatMul>() && !isContiguous(contiguous)) --contiguous;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == contiguous || shape[axis] == 1) continue;
    const Expr& stride = layout.strides[axis];
    const bool mayRepeat = target.operandAlignment == 0 && node.is<ir::MatMul>() && axis == 0;
    if (stride.range().min < 0 || (mayBroadcast(stride) && !mayRepeat) || !sym::provablyMultiple(stride, alignment))
      return false;
  }
  return roomyRows(node, input, target) == shape[shape.size() - 2] && isContiguous(contiguous) &&
         sym::provablyMultiple(layout.offset, alignment);
}

Dims readableShape(const ir::Node& node, size_t input, const Target& target) {
  Dims shape = node.inputs[input]->shape;
  if (needOf(node, input) == Need::Rows) {
    const int64_t alignment = alignedElements(node, node.inputs[input], target, true);
    shape[shape.size() - 2] = roomyRows(node, input, target);
    shape.back() = sym::ceilDiv(shape.back(), alignment) * alignment;
  }
  return shape;
}

}  // namespace tenon::plan
