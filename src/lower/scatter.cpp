// Operators that write elements at positions that are data.
#include "lower/operators.h"
#include "lower/window.h"

namespace tenon::lower {
namespace {

/// Each element's mean with its updates. That of integers is rounded down.
Value averageRows(Value data, Value rows, Value updates) {
  const DataType wide = isFloat(data.type())              ? DataType::Float64
                        : data.type() == DataType::UInt64 ? data.type()
                                                          : DataType::Int64;
  const auto total = [&](Value first, Value others) { return scatterRows(first, rows, others, ScalarOp::Add); };
  const Value count =
      total(fill(data.scope(), wide, 1, {data.size(0), 1}), fill(data.scope(), wide, 1, {rows.size(0), 1}));
  if (isFloat(wide)) return cast(total(cast(data, wide), cast(updates, wide)) / count, data.type());
  // Summing quotients and remainders apart can't overflow.
  const auto totalOf = [&](ScalarOp op) {
    return total(map(op, {cast(data, wide), count}), map(op, {cast(updates, wide), take(count, 0, rows)}));
  };
  const Value rest = totalOf(ScalarOp::Rem);
  return cast(totalOf(ScalarOp::Div) + (rest - mod(rest, count)) / count, data.type());
}

Value updateRows(const Node& node, Value data, Value rows, Value updates) {
  using enum ScalarOp;
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (name == "none") return scatterRows(data, rows, updates);
  if (name == "mean") return averageRows(data, rows, updates);
  return scatterRows(data, rows, updates, name == "add" ? Add : name == "mul" ? Mul : name == "min" ? Min : Max);
}

/// Scatters into the first axes of `data`, for each of which `coordinates` has an int64 tensor.
Value scatterAt(const Node& node, Value data, const Values& coordinates, Value updates) {
  Value row = fill(data.scope(), DataType::Int64, 0);
  Value isInside = fill(data.scope(), DataType::Bool, 1);
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    row = row * data.size(axis) + coordinates[axis];
    isInside = isInside & isWithin(coordinates[axis], 0, data.size(axis) - 1);
  }
  const Expr height = sym::product(part(data.shape(), 0, coordinates.size()));
  const Expr width = sym::product(part(data.shape(), coordinates.size()));
  const Value rows = flatten(select(isInside, row, -1));
  return reshape(updateRows(node, reshape(data, {height, width}), rows, reshape(updates, {rows.size(0), width})),
                 data.shape());
}

Value scatterElements(Node& node) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1, data.rank(), data.rank());
  const size_t axis = node.axis(data.rank(), 0);
  Values coordinates;
  for (size_t other = 0; other < data.rank(); ++other) {
    coordinates.push_back(other == axis ? wrapIndices(indices, data.size(axis))
                                        : positions(node.scope(), indices.shape(), other));
  }
  return scatterAt(node, data, coordinates, conform(node.input(2), indices.shape(), "the updates"));
}

Value scatterTuples(Node& node) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1, 1);
  const size_t last = indices.rank() - 1;
  // The ranks say how many coordinates a tuple has, even if that size is dynamic.
  const size_t length = last + data.rank() - node.input(2, last, last + data.rank() - 1).rank();
  node.requireEqual(indices.size(last), static_cast<int64_t>(length),
                    {"indices of shape {} do not fit data of shape {} and updates of shape {}", indices.shape(),
                     data.shape(), node.input(2).shape()});
  Values coordinates;
  for (size_t axis = 0; axis < length; ++axis)
    coordinates.push_back(wrapIndices(pick(indices, last, static_cast<int64_t>(axis)), data.size(axis)));
  const Dims shape = join({part(indices.shape(), 0, last), part(data.shape(), length)});
  return scatterAt(node, data, coordinates, conform(node.input(2), shape, "the updates"));
}

Value maxUnpool(Node& node) {
  const Value x = node.input(0, 3);
  const Window window(node, sym::toDims(boundedList(node, "kernel_shape", x.rank() - 2, 1)));
  Dims shape = x.shape();
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Expr size = (x.size(2 + axis) - 1) * window.geometry.strides[axis] + window.kernel[axis] -
                      window.geometry.padsBefore[axis] - window.padsAfter[axis];
    shape[2 + axis] = node.scope().nonNegative(size, "the pads leave a negative size");
  }
  // The indices are offsets in the tensor that was pooled, which is what a given shape describes.
  if (node.hasInput(2)) shape = node.shapeFrom(2);
  const Value indices = conform(cast(node.input(1), DataType::Int64), x.shape(), "the indices");
  return reshape(scatterAt(node, fill(node.scope(), x.type(), 0, {sym::product(shape)}), {indices}, x), shape);
}

}  // namespace

Operators scatterOperators() {
  return {
      {"MaxUnpool", "float index index?", maxUnpool},
      {"Scatter", "any index same", scatterElements},
      {"ScatterElements", "any index same", scatterElements},
      {"ScatterND", "any index same", scatterTuples, Precision::AsGiven,
       "On a GPU, updates of one element meet in no fixed order; so too for ScatterElements"},
  };
}

}  // namespace tenon::lower
