// The matrix product, for the operators that are built on it.
#pragma once

#include "lower/layout.h"

namespace tenon::lower {

/// NumPy's matmul: a vector may stand for either matrix, and the leading axes broadcast.
Value matMul(Value a, Value b, DataType result);
inline Value matMul(Value a, Value b) { return matMul(a, b, a.type()); }

/// Swaps the last two axes.
inline Value transposed(Value matrices) { return moveAxis(matrices, matrices.rank() - 1, matrices.rank() - 2); }

}  // namespace tenon::lower
