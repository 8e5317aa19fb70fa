// Views, concatenation and gathering, with the checks that keep their positions in range.
#include "lower/layout.h"

#include <algorithm>

#include "ir/query.h"

namespace tenon::lower {
namespace {

/// The value in `shape`, whose sizes have been required to equal its own.
Value respell(Value value, const Dims& shape) {
  return value.shape() == shape ? value : view(value, shape, sym::indicesOf(shape));
}

/// In at least 32 bits.
Value combinable(Value value) {
  return sizeOf(value.type()) >= 4 || isFloat(value.type()) ? widen(value) : cast(value, DataType::Int32);
}

}  // namespace

Dims part(const Dims& dims, size_t first, std::optional<size_t> last) {
  return {dims.begin() + static_cast<ptrdiff_t>(first),
          dims.begin() + static_cast<ptrdiff_t>(last.value_or(dims.size()))};
}

Dims join(std::initializer_list<Dims> parts) {
  Dims all;
  for (const Dims& dims : parts) all.insert(all.end(), dims.begin(), dims.end());
  return all;
}

Dims replaced(Dims dims, size_t axis, const Expr& size) {
  dims.at(axis) = size;
  return dims;
}

Expr stepsBetween(const Expr& start, const Expr& end, const Expr& step) {
  const Expr distance = select(less(step, 0), start - end, end - start);
  return ceilDiv(max(distance, 0), max(max(step, -step), 1));
}

Value view(Value value, const Dims& shape, const Dims& position) {
  return {value.scope(), value.builder().view(value.node(), shape, position)};
}

Value remap(Value value, size_t axis, const Expr& size, const std::function<Expr(const Expr&)>& source) {
  const Dims shape = replaced(value.shape(), axis, size);
  const Dims at = sym::indicesOf(shape);
  return view(value, shape, replaced(at, axis, source(at[axis])));
}

Value reshape(Value value, const Dims& shape) { return {value.scope(), value.builder().reshape(value.node(), shape)}; }

Value transpose(Value value, const Axes& order) {
  return {value.scope(), value.builder().transpose(value.node(), order)};
}

Value moveAxis(Value value, size_t from, size_t to) {
  Axes order = axesBetween(0, value.rank());
  order.erase(order.begin() + static_cast<ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<ptrdiff_t>(to), from);
  return transpose(value, order);
}

Value slice(Value value, size_t axis, const Expr& start, const Expr& length, const Expr& step) {
  return {value.scope(), value.builder().slice(value.node(), axis, start, length, step)};
}

Value pick(Value value, size_t axis, const Expr& position) {
  const Dims shape = join({part(value.shape(), 0, axis), part(value.shape(), axis + 1)});
  const Dims at = sym::indicesOf(shape);
  return view(value, shape, join({part(at, 0, axis), {position}, part(at, axis)}));
}

Value insertAxis(Value value, size_t axis) {
  return reshape(value, join({part(value.shape(), 0, axis), {1}, part(value.shape(), axis)}));
}

Value spread(Value value, const Dims& shape, size_t firstAxis) {
  return view(value, shape, part(sym::indicesOf(shape), firstAxis, firstAxis + value.rank()));
}

Value conform(Value value, const Dims& shape, std::string_view what) {
  if (value.shape() == shape) return value;
  const std::string text = fmt::format("{} must have the shape {{}}, not {{}}", what);
  const Rule rule(text, shape, value.shape());
  value.scope().require(value.rank() == shape.size() ? 1 : 0, rule);
  for (size_t axis = 0; axis < shape.size(); ++axis) value.scope().requireEqual(value.size(axis), shape[axis], rule);
  return respell(value, shape);
}

Value scalarOf(Value value, std::string_view what) {
  const std::string text = fmt::format("{} must have one element, but has the shape {{}}", what);
  for (const Expr& size : value.shape()) value.scope().requireEqual(size, 1, {text, value.shape()});
  return view(value, {}, Dims(value.rank(), 0));
}

Value concat(const Values& pieces, size_t axis) {
  const Value& first = pieces.front();
  Dims shape = first.shape();
  for (const Value& piece : pieces) {
    const Rule rule("the shapes {} and {} may differ only on axis {}", first.shape(), piece.shape(),
                    Expr(static_cast<int64_t>(axis)));
    first.scope().require(piece.rank() == shape.size() ? 1 : 0, rule);
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other == axis) continue;
      first.scope().requireEqual(shape[other], piece.size(other), rule);
      if (piece.size(other).constant()) shape[other] = piece.size(other);
    }
  }
  std::vector<ir::Value> nodes;
  for (const Value& piece : pieces) nodes.push_back(respell(piece, replaced(shape, axis, piece.size(axis))).node());
  return {first.scope(), first.builder().concat(std::move(nodes), axis)};
}

Value pad(Value value, size_t axis, const Expr& before, const Expr& after, Value filler) {
  if (before == 0 && after == 0) return value;
  const auto margin = [&](const Expr& size) { return broadcastTo(filler, replaced(value.shape(), axis, size)); };
  return concat({margin(before), value, margin(after)}, axis);
}

Value gather(Value data, const Values& positions) {
  const Value& first = positions.front();
  // A stray index is clamped, which takes an element to clamp it to.
  for (const Expr& size : data.shape()) {
    if (std::ranges::find(first.shape(), size) != first.shape().end()) continue;
    data.scope().require(max(less(0, size), equal(first.count(), 0)),
                         {"no index is in range for the empty shape {}", data.shape()});
  }
  return {data.scope(), data.builder().gather(data.node(), nodesOf(positions))};
}

Value take(Value data, size_t axis, Value indices) {
  const Dims shape = join({part(data.shape(), 0, axis), indices.shape(), part(data.shape(), axis + 1)});
  Values where;
  for (size_t source = 0; source < data.rank(); ++source) {
    const size_t target = source < axis ? source : source + indices.rank() - 1;
    where.push_back(source == axis ? spread(indices, shape, axis) : positions(data.scope(), shape, target));
  }
  return gather(data, where);
}

Value takeAlong(Value data, size_t axis, Value indices) {
  Values where;
  for (size_t source = 0; source < data.rank(); ++source) {
    where.push_back(source == axis ? indices : positions(data.scope(), indices.shape(), source));
  }
  return gather(data, where);
}

Value positionsOfTrue(Value mask) {
  if (mask.size(0) == 0) return fill(mask.scope(), DataType::Int64, 0, {0});
  const Value compacted(mask.scope(), mask.builder().compact(mask.node()));
  const Expr count = mask.scope().bind(slice(compacted, 0, 0, 1).node(), {0, mask.size(0).range().max});
  return slice(compacted, 0, 1, count);
}

Value scatterRows(Value data, Value rows, Value updates, std::optional<ScalarOp> op) {
  const auto operand = [&](Value value) { return (op ? combinable(value) : value).node(); };
  return cast({data.scope(), data.builder().scatter(operand(data), rows.node(), operand(updates), {op})}, data.type());
}

Value runningTotals(Value value, size_t axis, ir::Scan::Kind kind) {
  const Dims& shape = value.shape();
  const Value lines = reshape(combinable(value),
                              {sym::product(part(shape, 0, axis)), shape[axis], sym::product(part(shape, axis + 1))});
  return cast(reshape({value.scope(), value.builder().scan(lines.node(), {kind})}, shape), value.type());
}

Value sortedPositions(Value keys, size_t axis, bool descending) {
  const size_t last = keys.rank() - 1;
  const Value moved = moveAxis(widen(keys), axis, last);
  const Value rows = reshape(moved, {sym::product(part(moved.shape(), 0, last)), keys.size(axis)});
  return moveAxis(reshape({keys.scope(), keys.builder().sort(rows.node(), {descending})}, moved.shape()), last, axis);
}

Value wrapIndices(Value indices, const Expr& size) {
  for (const Expr& element : ir::elementsOf(indices.node()).value_or(Dims())) {
    const Expr index = clamp(element, -saturation, saturation);
    indices.scope().require(lessEqual(-size, index) * less(index, size),
                            {"the index {} is out of range for a size of {}", element, size});
  }
  const Value wide = cast(indices, DataType::Int64);
  return select(less(wide, 0), wide + size, wide);
}

}  // namespace tenon::lower
