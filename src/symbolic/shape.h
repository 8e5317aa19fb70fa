// Symbolic shapes, and conversion between positions and offsets in them.
#pragma once

#include "symbolic/expr.h"
#include "tenon/types.h"

namespace tenon::sym {

/// A shape, or a position in one: an expression for each axis.
using Dims = std::vector<Expr>;

Dims toDims(const Shape& shape);
/// The shape, if every dimension is a constant.
std::optional<Shape> toShape(const Dims& dims);
Shape evaluate(const Dims& dims, std::span<const int64_t> symbols);
/// "[batch, 197, 768]".
std::string toString(const Dims& dims);

Expr product(std::span<const Expr> dims);
Dims rowMajorStrides(const Dims& shape);

/// The index of each axis of `shape`: the position of an arbitrary element.
Dims indicesOf(const Dims& shape);
Dims substituteIndices(const Dims& position, std::span<const Expr> values);
/// Bit k is set if any of the expressions uses axis k.
uint64_t axesOf(const Dims& position);

/// The sum of position times stride, with quotients and remainders joined.
Expr offsetOf(const Dims& position, const Dims& strides);
/// The position of the element at a row-major offset.
Dims positionOf(const Expr& offset, const Dims& shape);
/// The position in `from` of an arbitrary element of its reshape `to`.
Dims reshapePosition(const Dims& from, const Dims& to);

}  // namespace tenon::sym
