// What the resampling operators share: the cubic filter, and the entry points of resize.cpp.
#pragma once

#include "lower/node.h"

namespace tenon::lower {

/// The weight of a sample at that distance, by Keys's cubic, whose slope at a distance of one is `a`.
inline Value cubicWeight(Value distance, double a) {
  const Value x = abs(distance);
  const Value near = ((a + 2) * x - (a + 3)) * x * x + 1;
  const Value far = (((x - 5) * x + 8) * x - 4) * a;
  return select(lessEqual(x, 1), near, select(less(x, 2), far, 0));
}

/// A float coordinate as an index along an axis of that size, the nearest one if it lies outside or is NaN.
inline Value clampedIndex(Value coordinate, const Expr& size) {
  return clamp(cast(clamp(coordinate, 0, size), DataType::Int64), 0, size - 1);
}

Value resize(Node& node);
Value upsample(Node& node);

}  // namespace tenon::lower
