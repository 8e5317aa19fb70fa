#include "symbolic/shape.h"

#include <algorithm>

namespace tenon::sym {

Dims toDims(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::optional<Shape> toShape(const Dims& dims) {
  if (!std::ranges::all_of(dims, [](const Expr& dim) { return dim.constant().has_value(); })) return std::nullopt;
  return evaluate(dims, {});
}

Shape evaluate(const Dims& dims, std::span<const int64_t> symbols) {
  Shape shape;
  shape.reserve(dims.size());
  for (const Expr& dim : dims) shape.push_back(dim.evaluate(symbols));
  return shape;
}

std::string toString(const Dims& dims) {
  std::string text;
  for (const Expr& dim : dims) text += (text.empty() ? "" : ", ") + dim.toString();
  return "[" + text + "]";
}

Expr product(std::span<const Expr> dims) {
  Expr result = 1;
  for (const Expr& dim : dims) result = result * dim;
  return result;
}

Dims rowMajorStrides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Dims indicesOf(const Dims& shape) {
  Dims indices;
  for (const Expr& extent : shape) indices.push_back(Expr::index(static_cast<int>(indices.size()), extent));
  return indices;
}

Dims substituteIndices(const Dims& position, std::span<const Expr> values) {
  Dims result;
  for (const Expr& expr : position) result.push_back(substituteIndices(expr, values));
  return result;
}

uint64_t axesOf(const Dims& position) {
  uint64_t axes = 0;
  for (const Expr& expr : position) axes |= expr.axes();
  return axes;
}

Expr offsetOf(const Dims& position, const Dims& strides) {
  Expr offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) offset = offset + position[axis] * strides[axis];
  return recombine(offset);
}

Dims positionOf(const Expr& offset, const Dims& shape) {
  const Dims strides = rowMajorStrides(shape);
  Dims position(shape.size(), 0);
  bool leading = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Expr quotient = floorDiv(offset, strides[axis]);
    position[axis] = leading ? quotient : mod(quotient, shape[axis]);
    leading = false;
  }
  return position;
}

Dims reshapePosition(const Dims& from, const Dims& to) {
  const Dims indices = indicesOf(to);
  Dims position;
  size_t fromStart = 0;
  size_t toStart = 0;
  // Runs of axes with equal products are independent of one another, which keeps most indices free of division.
  const auto convertUpTo = [&](size_t fromEnd, size_t toEnd) {
    const auto part = [](const Dims& dims, size_t start, size_t end) {
      const auto elements = std::span(dims).subspan(start, end - start);
      return Dims(elements.begin(), elements.end());
    };
    const Expr offset = offsetOf(part(indices, toStart, toEnd), rowMajorStrides(part(to, toStart, toEnd)));
    std::ranges::move(positionOf(offset, part(from, fromStart, fromEnd)), std::back_inserter(position));
    fromStart = fromEnd;
    toStart = toEnd;
  };
  Expr fromSize = 1;
  for (size_t fromEnd = 1; fromEnd < from.size(); ++fromEnd) {
    fromSize = fromSize * from[fromEnd - 1];
    Expr toSize = 1;
    for (size_t toEnd = toStart + 1; toEnd <= to.size(); ++toEnd) {
      toSize = toSize * to[toEnd - 1];
      if (toSize != fromSize) continue;
      convertUpTo(fromEnd, toEnd);
      fromSize = 1;
      break;
    }
  }
  convertUpTo(from.size(), to.size());
  return position;
}

}  // namespace tenon::sym
