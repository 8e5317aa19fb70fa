#include "ir/query.h"

#include <algorithm>

namespace tenon::ir {
namespace {

bool holdsIndices(DataType type) {
  return type == DataType::Int64 || type == DataType::Int32 || type == DataType::Bool;
}

/// Calls `element` with each position of a small tensor, in row-major order.
template <typename Element>
auto enumerate(const Dims& dims, Element element) -> std::optional<std::vector<decltype(element(Shape{}))>> {
  const auto shape = sym::toShape(dims);
  if (!shape || sym::product(dims).range().max > smallTensorLimit) return std::nullopt;
  std::vector<decltype(element(Shape{}))> elements;
  Shape position(shape->size(), 0);
  for (int64_t remaining = elementCount(*shape); remaining > 0; --remaining) {
    elements.push_back(element(position));
    for (size_t axis = position.size(); axis-- > 0 && ++position[axis] == (*shape)[axis];) position[axis] = 0;
  }
  return elements;
}

/// The row-major offset of a viewed element in the tensor under the view.
Expr offsetInBase(const Viewed& viewed) {
  return sym::offsetOf(viewed.position, sym::rowMajorStrides(viewed.base->shape));
}

}  // namespace

Viewed peel(Value value) {
  if (const auto* view = value->as<View>()) return {value->inputs[0], view->position};
  return {value, sym::indicesOf(value->shape)};
}

bool isUnwieldy(const Dims& position) {
  // A size is evaluated once for a shape, but an index for each element.
  return std::ranges::any_of(position, [](const Expr& at) { return at.length() > (at.axes() != 0 ? 256 : 4096); });
}

bool isReshape(Value value) {
  if (!value->is<View>() || sym::product(value->shape) != sym::product(value->inputs[0]->shape)) return false;
  return offsetInBase(peel(value)) == sym::offsetOf(sym::indicesOf(value->shape), sym::rowMajorStrides(value->shape));
}

std::optional<std::vector<Scalar>> scalarsOf(Value value) {
  if (!value->isConstant) return std::nullopt;
  if (const auto* iota = value->as<Iota>()) {
    return enumerate(value->shape,
                     [&](const Shape& at) { return Scalar(value->type, iota->formula.evaluate({}, at)); });
  }
  const auto* constant = (value->is<View>() ? value->inputs[0] : value)->as<Constant>();
  if (constant == nullptr || sym::product(value->shape).range().max > smallTensorLimit) return std::nullopt;
  const Expr offset = offsetInBase(peel(value));
  return enumerate(value->shape,
                   [&](const Shape& at) { return Scalar::at(constant->tensor, offset.evaluate({}, at)); });
}

std::optional<Dims> elementsOf(Value value) {
  if (!holdsIndices(value->type)) return std::nullopt;
  if (const auto scalars = scalarsOf(value)) {
    Dims elements;
    for (const Scalar& scalar : *scalars) elements.emplace_back(scalar.as<int64_t>());
    return elements;
  }
  const auto* iota = value->as<Iota>();
  if (iota == nullptr) return std::nullopt;
  return enumerate(value->shape,
                   [&](const Shape& at) { return sym::substituteIndices(iota->formula, sym::toDims(at)); });
}

std::optional<Scalar> uniformValueOf(Value value) {
  const auto* constant = (value->is<View>() ? value->inputs[0] : value)->as<Constant>();
  // The builder stores every small uniform tensor as a view of one element.
  if (constant == nullptr || constant->tensor.size() != 1) return std::nullopt;
  return Scalar::at(constant->tensor, 0);
}

std::optional<Expr> formulaOf(Value value) {
  if (!holdsIndices(value->type)) return std::nullopt;
  if (const auto* iota = value->as<Iota>()) return iota->formula;
  if (const auto uniform = uniformValueOf(value)) return Expr(uniform->as<int64_t>());
  return std::nullopt;
}

std::vector<std::vector<Value>> readersOf(const Graph& graph) {
  std::vector<std::vector<Value>> readers(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    for (Value input : node->inputs) readers[input->id].push_back(node.get());
  }
  for (Value output : graph.outputs) readers[output->id].push_back(nullptr);
  return readers;
}

std::vector<std::string> originsOf(std::vector<Value> values) {
  std::ranges::sort(values, {}, &Node::id);
  std::vector<std::string> origins;
  for (Value value : values) {
    for (const std::string& origin : value->origins) {
      if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
    }
  }
  return origins;
}

}  // namespace tenon::ir
