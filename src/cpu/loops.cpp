// A plain loop for every operation and type, made from the scalar definitions, and the choice of a faster one.
#include "cpu/loops.h"

#include <utility>

namespace tenon::cpu {
namespace {

template <auto function, typename Result, typename... Operand, size_t... k>
void map(const View& result, const View* operands, int64_t rows, int64_t columns, Result (*)(Operand...),
         std::index_sequence<k...>) {
  // Copies, which a store through a byte pointer can't change.
  const View target = result;
  const View sources[] = {operands[k]...};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      *target.at<Result>(row, column) = function(*sources[k].template at<Operand>(row, column)...);
    }
  }
}

template <auto function, size_t arity>
void loopOf(const View& result, const View* operands, int64_t rows, int64_t columns) {
  map<function>(result, operands, rows, columns, function, std::make_index_sequence<arity>());
}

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

template <typename T>
Loop scalarLoop(ir::ScalarOp op) {
  switch (op) {
#define TENON_CASE(Name, function, arity, domain)                                                 \
  case ir::ScalarOp::Name:                                                                        \
    if constexpr (ir::inDomain<T>(ir::Domain::domain)) return loopOf<scalar::function<T>, arity>; \
    break;
    TENON_SCALAR_OPS(TENON_CASE)
#undef TENON_CASE
    default: break;
  }
  fail("the CPU back end has no '{}' of {}", ir::infoOf(op).function, nameOf(dataTypeOf<T>));
}

template <typename T>
void copy(const View& result, const View* operands, int64_t rows, int64_t columns) {
  if (result.columnStride != 1 || operands[0].columnStride != 1) {
    return loopOf<convert<T, T>, 1>(result, operands, rows, columns);
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(result.at<T>(row), operands[0].at<T>(row), static_cast<size_t>(columns) * sizeof(T));
  }
}

template <typename T, bool scatters>
void move(const View& result, const View* operands, int64_t rows, int64_t columns) {
  const View target = result;
  const View source = operands[0];
  const View offsets = operands[2];
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t rowOffset = *operands[1].at<int64_t>(row);
    T* to = target.at<T>(row) + (scatters ? rowOffset : 0);
    const T* from = source.at<T>(row) + (scatters ? 0 : rowOffset);
    if (offsets.columnStride == 0 && source.columnStride == 1 && target.columnStride == 1) {
      const int64_t offset = *offsets.at<int64_t>(row);
      std::memcpy(to + (scatters ? offset : 0), from + (scatters ? 0 : offset),
                  static_cast<size_t>(columns) * sizeof(T));
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t offset = *offsets.at<int64_t>(row, column);
      to[column * target.columnStride + (scatters ? offset : 0)] =
          from[column * source.columnStride + (scatters ? 0 : offset)];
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
    return visitSize(type, []<typename T>(T) -> Loop { return loopOf<scalar::select<T>, 3>; });
  }
  return visitType(type, [&]<typename T>() { return scalarLoop<typename Computed<T>::Type>(op); });
}

Loop castLoop(DataType to, DataType from) {
  if (const Loop loop = vectorLoops().cast(to, from)) return loop;
  if (to == from) return visitSize(to, []<typename T>(T) -> Loop { return copy<T>; });
  return visitType(to, [&]<typename To>() {
    return visitType(from, []<typename From>() -> Loop { return loopOf<convert<To, From>, 1>; });
  });
}

Loop indexLoop(sym::Kind kind) {
  switch (kind) {
    case sym::Kind::FloorDiv: return loopOf<floorDivide, 2>;
    case sym::Kind::Mod: return loopOf<floorModulo, 2>;
    case sym::Kind::Min: return loopFor(ir::ScalarOp::Min, DataType::Int64);
    case sym::Kind::Max: return loopFor(ir::ScalarOp::Max, DataType::Int64);
    default: return loopOf<selectNonNegative, 3>;
  }
}

Loop gatherLoop(DataType type) {
  return visitSize(type, []<typename T>(T) -> Loop { return move<T, false>; });
}

Loop scatterLoop(DataType type) {
  return visitSize(type, []<typename T>(T) -> Loop { return move<T, true>; });
}

}  // namespace tenon::cpu
