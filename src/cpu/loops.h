// The precompiled loops over two-dimensional tiles, from which every CPU kernel but the products is made.
#pragma once

#include <span>
#include <utility>

#include "ir/scalar.h"
#include "symbolic/expr.h"

namespace tenon::cpu {

/// The most floats that the loops hold in one vector.
constexpr int64_t widestVector = 16;

/// A matrix in memory. The strides count elements, and a stride of zero repeats them.
struct View {
  template <typename T>
  T* at(int64_t row, int64_t column = 0) const {
    return static_cast<T*>(data) + row * rowStride + column * columnStride;
  }

  View transposed() const { return {data, columnStride, rowStride}; }

  void* data;
  int64_t rowStride;
  int64_t columnStride;
};

/// Computes each element of the result from those of the operands. A result that repeats, and is also the first
/// operand, accumulates the second one: that is how a tile is reduced along either axis.
using Loop = void (*)(const View& result, const View* operands, int64_t rows, int64_t columns);

template <auto function, bool vectorizes, typename Result, typename... Operand, size_t... k>
void mapScalars(const View& result, const View* operands, int64_t rows, int64_t columns, Result (*)(Operand...),
                std::index_sequence<k...>) {
  // Copies, which a store through a byte pointer can't change.
  const View target = result;
  const View sources[] = {operands[k]...};
  const bool isDense = target.columnStride == 1 && ((sources[k].columnStride == 1) && ...);
  for (int64_t row = 0; row < rows; ++row) {
    if (vectorizes && isDense) {
      for (int64_t column = 0; column < columns; ++column) {
        target.at<Result>(row)[column] = function(sources[k].template at<Operand>(row)[column]...);
      }
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      *target.at<Result>(row, column) = function(*sources[k].template at<Operand>(row, column)...);
    }
  }
}

/// The loop of a function on single elements. It takes any strides. A second form that the compiler can vectorize
/// costs compile time, so it has to be asked for.
template <auto function, size_t arity, bool vectorizes = false>
void scalarLoop(const View& result, const View* operands, int64_t rows, int64_t columns) {
  mapScalars<function, vectorizes>(result, operands, rows, columns, function, std::make_index_sequence<arity>());
}

/// A scalar operation other than Cast, on a computed type. Column strides must be 0 or 1.
Loop loopFor(ir::ScalarOp op, DataType type);

/// Converts, or copies if the types are equal. It takes any strides.
Loop castLoop(DataType to, DataType from);

inline void copyFloats(const View& result, const View& source, int64_t rows, int64_t columns) {
  static const Loop loop = castLoop(DataType::Float32, DataType::Float32);
  loop(result, &source, rows, columns);
}

/// An atom of an index expression that has operands, on int64.
Loop indexLoop(sym::Kind kind);

/// The operands are the source, an int64 offset for each row and one for each element. The offsets add to those that
/// the strides give, of the source for a gather and of the result for a scatter.
Loop gatherLoop(DataType type);
Loop scatterLoop(DataType type);

/// A run of `length` floats in a convolution's window: where it is in the input, from the window's origin, and where
/// in a filter.
struct Tap {
  int64_t input;
  int64_t filter;
  int64_t length;
};

/// The loops for the best instruction set that the processor has. A lookup gives null if there is no such loop.
struct VectorLoops {
  /// On float32.
  Loop (*apply)(ir::ScalarOp op);
  Loop (*cast)(DataType to, DataType from);
  /// Combines operands[0] with each later operand in turn, by Add, Sub, Mul, Div, Min or Max. The result is none of
  /// them.
  void (*chain)(const View& result, const View* operands, std::span<const ir::ScalarOp> links, int64_t rows,
                int64_t columns);
  /// Replaces each value with exp(value - shift), which must not be positive, and returns their sum. The count is a
  /// multiple of widestVector.
  float (*exponentiate)(float* values, int64_t count, float shift);
  /// For each of `positions` windows, whose origins are `step` apart, sums input times filter over the taps.
  void (*depthwise)(float* result, const float* input, int64_t step, int64_t positions, const float* filter,
                    std::span<const Tap> taps, int64_t channels);
};

const VectorLoops& vectorLoops();

}  // namespace tenon::cpu
