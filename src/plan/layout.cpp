#include "plan/layout.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/query.h"

namespace tenon::plan {
namespace {

/// Whether the value's own order says something about every axis.
bool leadsTheOrder(ir::Value value) {
  const auto [base, position] = ir::peel(value);
  return !base->isConstant && !base->is<ir::Iota>() &&
         sym::axesOf(position) == sym::axesOf(sym::indicesOf(value->shape));
}

AxisOrder orderThroughView(const ir::Node& node, const AxisOrder& base) {
  std::vector<size_t> depth(node.rank(), 0);
  for (size_t level = 0; level < base.size(); ++level) {
    for (size_t axis = 0; axis < node.rank(); ++axis) {
      if (node.as<ir::View>()->position[base[level]].usesAxis(static_cast<int>(axis))) depth[axis] = level + 1;
    }
  }
  AxisOrder order = rowMajorOrder(node.rank());
  std::ranges::stable_sort(order, {}, [&](size_t axis) { return depth[axis]; });
  return order;
}

}  // namespace

AxisOrder rowMajorOrder(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<AxisOrder> preferredOrders(const ir::Graph& graph) {
  std::vector<AxisOrder> orders;
  for (const auto& node : graph.nodes) {
    ir::Value leader = nullptr;
    for (ir::Value input : node->inputs) {
      if (node->is<ir::Map, ir::Reduce, ir::Concat>() && leadsTheOrder(input) &&
          (leader == nullptr || input->id > leader->id))
        leader = input;
    }
    if (node->is<ir::View>()) {
      orders.push_back(orderThroughView(*node, orders[node->inputs[0]->id]));
    } else {
      orders.push_back(leader != nullptr ? orders[leader->id] : rowMajorOrder(node->rank()));
    }
  }
  for (const auto& node : graph.nodes) {
    if (!node->is<ir::Conv>()) continue;
    // A convolution reads channels last, through whatever view.
    const auto [image, position] = ir::peel(node->inputs[0]);
    if (!image->is<ir::Map>()) continue;
    orders[image->id] = rowMajorOrder(image->rank());
    std::ranges::stable_sort(orders[image->id], {},
                             [&at = position](size_t axis) { return std::bit_width(at[axis].axes()); });
  }
  for (ir::Value output : graph.outputs) orders[output->id] = rowMajorOrder(output->rank());
  return orders;
}

Dims permuted(const Dims& dims, const AxisOrder& order) {
  Dims result;
  for (const size_t axis : order) result.push_back(dims[axis]);
  return result;
}

Dims unpermuted(const Dims& dims, const AxisOrder& order) {
  Dims result(dims.size());
  for (size_t level = 0; level < order.size(); ++level) result[order[level]] = dims[level];
  return result;
}

Layout denseLayout(const Dims& shape, const AxisOrder& order) {
  return {0, unpermuted(sym::rowMajorStrides(permuted(shape, order)), order)};
}

std::optional<Layout> viewLayout(const Layout& base, const Dims& position, size_t rank) {
  const Expr offset = base.offsetOf(position);
  Layout layout{sym::substituteIndices(offset, Dims(rank, 0)), {}};
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto stride = sym::strideAlong(offset, static_cast<int>(axis));
    if (!stride || stride->axes() != 0) return std::nullopt;
    layout.strides.push_back(*stride);
  }
  return layout;
}

std::optional<AxisOrder> coveringOrder(const Dims& extents, const Dims& position, const Dims& shape) {
  const auto layout = viewLayout({0, sym::rowMajorStrides(shape)}, position, extents.size());
  if (!layout || layout->offset != 0 || sym::product(extents) != sym::product(shape)) return std::nullopt;
  AxisOrder order = rowMajorOrder(extents.size());
  Expr stride = 1;
  for (auto placed = order.end(); placed != order.begin(); --placed) {
    const auto next = std::find_if(order.begin(), placed,
                                   [&](size_t axis) { return extents[axis] == 1 || layout->strides[axis] == stride; });
    if (next == placed) return std::nullopt;
    stride = stride * extents[*next];
    std::rotate(next, next + 1, placed);
  }
  return order;
}

}  // namespace tenon::plan
