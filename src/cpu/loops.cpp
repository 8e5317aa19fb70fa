// A plain loop for every operation and type, made from the scalar definitions, and the choice of a faster one.
#include "cpu/loops.h"

#include <algorithm>

namespace tenon::cpu {
namespace {

/// Moving elements depends only on their size.
template <typename Visitor>
Loop visitSize(DataType type, Visitor visitor) {
  switch (sizeOf(type)) {
    case 1: return visitor(uint8_t{});
    case 2: return visitor(uint16_t{});
    case 4: return visitor(uint32_t{});
    default: return visitor(uint64_t{});
  }
}

/// The types of masks and indices.
template <typename T>
constexpr bool isCommon = std::is_same_v<T, bool> || std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>;

template <typename T>
Loop plainLoop(ir::ScalarOp op) {
  switch (op) {
#define TENON_CASE(Name, function, arity, domain)                                                                  \
  case ir::ScalarOp::Name:                                                                                         \
    if constexpr (ir::inDomain<T>(ir::Domain::domain)) return scalarLoop<scalar::function<T>, arity, isCommon<T>>; \
    break;
    TENON_SCALAR_OPS(TENON_CASE)
#undef TENON_CASE
    default: break;
  }
  fail("the CPU back end has no '{}' of {}", ir::infoOf(op).function, nameOf(dataTypeOf<T>));
}

template <typename T>
void copyRow(T* to, int64_t toStride, const T* from, int64_t fromStride, int64_t count) {
  if (toStride == 1 && fromStride == 1) {
    std::copy_n(from, count, to);
  } else if (toStride == 1 && fromStride == 0) {
    std::fill_n(to, count, *from);
  } else {
    for (int64_t k = 0; k < count; ++k) to[k * toStride] = from[k * fromStride];
  }
}

template <typename T>
void copy(const View& result, const View* operands, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    copyRow(result.at<T>(row), result.columnStride, operands[0].at<T>(row), operands[0].columnStride, columns);
  }
}

template <typename T, bool scatters>
void move(const View& result, const View* operands, int64_t rows, int64_t columns) {
  const View target = result;
  const View source = operands[0];
  const View offsets = operands[2];
  const auto to = [&](int64_t row, int64_t column, int64_t offset) {
    return target.at<T>(row, column) + (scatters ? offset : 0);
  };
  const auto from = [&](int64_t row, int64_t column, int64_t offset) {
    return source.at<T>(row, column) + (scatters ? 0 : offset);
  };
  // Offsets that the rows share mostly come from padding or joining, and so advance evenly for long stretches.
  int64_t done = 0;
  for (int shortRuns = 0; offsets.rowStride == 0 && done < columns;) {
    const auto offsetAt = [&](int64_t column) { return *offsets.at<int64_t>(0, std::min(column, columns - 1)); };
    const int64_t step = offsetAt(done + 1) - offsetAt(done);
    int64_t end = offsets.columnStride == 0 ? columns : done + 1;
    while (end < columns && offsetAt(end) - offsetAt(end - 1) == step) ++end;
    if (end - done < 8 && ++shortRuns > 2) break;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t offset = *operands[1].at<int64_t>(row) + offsetAt(done);
      copyRow(to(row, done, offset), target.columnStride + (scatters ? step : 0), from(row, done, offset),
              source.columnStride + (scatters ? 0 : step), end - done);
    }
    done = end;
  }
  for (int64_t row = 0; row < rows && done < columns; ++row) {
    const int64_t rowOffset = *operands[1].at<int64_t>(row);
    for (int64_t column = done; column < columns; ++column) {
      const int64_t offset = rowOffset + *offsets.at<int64_t>(row, column);
      *to(row, column, offset) = *from(row, column, offset);
    }
  }
}

int64_t floorDivide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  const int64_t remainder = a % b;
  return a / b - (remainder != 0 && (remainder < 0) != (b < 0) ? 1 : 0);
}

int64_t floorModulo(int64_t a, int64_t b) { return a - b * floorDivide(a, b); }

int64_t selectNonNegative(int64_t test, int64_t a, int64_t b) { return test >= 0 ? a : b; }

}  // namespace

Loop loopFor(ir::ScalarOp op, DataType type) {
  if (const Loop loop = type == DataType::Float32 ? vectorLoops().apply(op) : nullptr) return loop;
  if (op == ir::ScalarOp::Select) {
    return visitSize(type, []<typename T>(T) -> Loop { return scalarLoop<scalar::select<T>, 3>; });
  }
  return visitType(type, [&]<typename T>() { return plainLoop<typename Computed<T>::Type>(op); });
}

Loop castLoop(DataType to, DataType from) {
  if (const Loop loop = vectorLoops().cast(to, from)) return loop;
  if (to == from) return visitSize(to, []<typename T>(T) -> Loop { return copy<T>; });
  return visitType(to, [&]<typename To>() {
    return visitType(from, []<typename From>() -> Loop { return scalarLoop<convert<To, From>, 1>; });
  });
}

Loop indexLoop(sym::Kind kind) {
  switch (kind) {
    case sym::Kind::FloorDiv: return scalarLoop<floorDivide, 2>;
    case sym::Kind::Mod: return scalarLoop<floorModulo, 2>;
    case sym::Kind::Min: return loopFor(ir::ScalarOp::Min, DataType::Int64);
    case sym::Kind::Max: return loopFor(ir::ScalarOp::Max, DataType::Int64);
    default: return scalarLoop<selectNonNegative, 3>;
  }
}

Loop gatherLoop(DataType type) {
  return visitSize(type, []<typename T>(T) -> Loop { return move<T, false>; });
}

Loop scatterLoop(DataType type) {
  return visitSize(type, []<typename T>(T) -> Loop { return move<T, true>; });
}

}  // namespace tenon::cpu
