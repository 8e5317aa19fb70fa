// Operators that choose elements by indices or masks.
#include "ir/query.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

Value gatherSlices(Node& node) {
  const Value data = node.input(0);
  const size_t axis = node.axis(data.rank(), 0);
  const Value indices = wrapIndices(node.input(1), data.size(axis));
  // wrapIndices has had such an index checked, so it can be a view even if its range can't be proved.
  if (const auto elements = ir::elementsOf(indices.node()); elements && elements->size() == 1) {
    const Dims shape = join({part(data.shape(), 0, axis), indices.shape(), part(data.shape(), axis + 1)});
    return reshape(pick(data, axis, elements->front()), shape);
  }
  return take(data, axis, indices);
}

Value gatherElements(Node& node) {
  const Value data = node.input(0);
  const Value indices = node.input(1, data.rank(), data.rank());
  const size_t axis = node.axis(data.rank(), 0);
  for (size_t other = 0; other < data.rank(); ++other) {
    if (other == axis) continue;
    node.require(lessEqual(indices.size(other), data.size(other)),
                 {"the indices' shape {} exceeds the data's {}", indices.shape(), data.shape()});
  }
  return takeAlong(data, axis, wrapIndices(indices, data.size(axis)));
}

Value gatherTuples(Node& node) {
  const Value data = node.input(0, 1);
  Value indices = node.input(1, 1);
  const size_t last = indices.rank() - 1;
  const auto batchAxes = static_cast<size_t>(node.integer("batch_dims", 0));
  if (batchAxes > last || batchAxes >= data.rank()) fail("'batch_dims' must be below the ranks of both inputs");
  const std::optional<int64_t> length = indices.size(last).constant();
  if (!length || *length < 1 || batchAxes + *length > data.rank()) {
    fail("the last size of the indices {} must be fixed, and from 1 to {}", sym::toString(indices.shape()),
         data.rank() - batchAxes);
  }
  const size_t indexedEnd = batchAxes + *length;
  indices = conform(indices, join({part(data.shape(), 0, batchAxes), part(indices.shape(), batchAxes)}), "the indices");

  const Dims shape = join({part(indices.shape(), 0, last), part(data.shape(), indexedEnd)});
  Values where;
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    if (axis < batchAxes || axis >= indexedEnd) {
      where.push_back(positions(node.scope(), shape, axis < batchAxes ? axis : last + axis - indexedEnd));
    } else {
      const Value coordinate = pick(indices, last, static_cast<int64_t>(axis - batchAxes));
      where.push_back(spread(wrapIndices(coordinate, data.size(axis)), shape, 0));
    }
  }
  return gather(data, where);
}

Value nonZero(Node& node) {
  const Value x = node.input(0);
  const Value offsets = insertAxis(positionsOfTrue(flatten(cast(x, DataType::Bool))), 0);
  const Dims strides = sym::rowMajorStrides(x.shape());
  Values rows{slice(offsets, 0, 0, 0)};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Value steps = offsets / strides[axis];
    rows.push_back(axis == 0 ? steps : mod(steps, x.size(axis)));
  }
  return concat(rows, 0);
}

Value compress(Node& node) {
  const Value data = node.has("axis") ? node.input(0) : flatten(node.input(0));
  const size_t axis = node.axis(data.rank(), 0);
  const Value mask = node.input(1, 1, 1);
  return take(data, axis, positionsOfTrue(slice(mask, 0, 0, min(mask.size(0), data.size(axis)))));
}

Value oneHot(Node& node) {
  Scope& scope = node.scope();
  const size_t axis = node.axis(node.input(0).rank() + 1, -1);
  const Value indices = insertAxis(cast(node.input(0), DataType::Int64), axis);
  const Value givenDepth = cast(scalarOf(node.input(1), "the depth"), DataType::Int64);
  const Expr depth = scope.nonNegative(scope.integersOf(givenDepth.node()).front(), "the depth must not be negative");
  const Value values = conform(node.input(2), {2}, "the values");
  const Value wrapped = node.opset() < 11 ? indices : select(less(indices, 0), indices + depth, indices);
  const Value isHot = equal(wrapped, positions(scope, replaced(indices.shape(), axis, depth), axis));
  return select(isHot, pick(values, 0, 1), pick(values, 0, 0));
}

Value triangle(Node& node) {
  const Value x = node.input(0, 2);
  const Value diagonal =
      positions(node.scope(), x.shape(), x.rank() - 1) - positions(node.scope(), x.shape(), x.rank() - 2);
  const Value k =
      node.hasInput(1) ? cast(scalarOf(node.input(1), "k"), DataType::Int64) : fill(node.scope(), DataType::Int64, 0);
  return select(node.flag("upper", true) ? lessEqual(k, diagonal) : lessEqual(diagonal, k), x, 0);
}

Value reverseSequence(Node& node) {
  const Value x = node.input(0, 2);
  const size_t batchAxis = normalizeAxis(node.integer("batch_axis", 1), 2);
  const size_t timeAxis = normalizeAxis(node.integer("time_axis", 0), 2);
  if (batchAxis == timeAxis) fail("'batch_axis' and 'time_axis' must differ");
  const Value lengths = conform(cast(node.input(1), DataType::Int64), {x.size(batchAxis)}, "the lengths");
  const Value length = spread(lengths, x.shape(), batchAxis);
  const Value time = positions(node.scope(), x.shape(), timeAxis);
  return takeAlong(x, timeAxis, select(less(time, length), length - 1 - time, time));
}

/// Each element of the cache looks up whether the update covers it.
Value tensorScatter(Node& node) {
  const Value cache = node.input(0, 2);
  const size_t axis = node.axis(cache.rank(), -2);
  if (axis == 0) fail("the sequence axis must not be the batch axis");
  const Expr length = node.input(1, cache.rank(), cache.rank()).size(axis);
  const Value update = conform(node.input(1), replaced(cache.shape(), axis, length), "the update");
  node.require(less(0, length) * lessEqual(length, cache.size(axis)),
               {"an update of length {} does not fit a cache of {}", length, cache.size(axis)});

  Value source = positions(node.scope(), cache.shape(), axis);
  if (node.hasInput(2)) {
    const Value starts = conform(cast(node.input(2), DataType::Int64), {cache.size(0)}, "the write indices");
    source = source - spread(starts, cache.shape(), 0);
  }
  if (node.choice("mode", {"linear", "circular"}) == "circular") source = mod(source, cache.size(axis));
  return select(isWithin(source, 0, length - 1), takeAlong(update, axis, clamp(source, 0, length - 1)), cache);
}

}  // namespace

Operators indexingOperators() {
  return {
      {"Compress", "any bool", compress},
      {"Gather", "any index", gatherSlices},
      {"GatherElements", "any index", gatherElements},
      {"GatherND", "any index", gatherTuples},
      {"NonZero", "any", nonZero},
      {"OneHot", "number number any", oneHot},
      {"ReverseSequence", "any index", reverseSequence},
      {"TensorScatter", "any same index?", tensorScatter},
      {"Trilu", "any index?", triangle},
  };
}

}  // namespace tenon::lower
