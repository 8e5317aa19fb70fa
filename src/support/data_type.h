// The table of element types, and dispatch over it.
#pragma once

#include <optional>
#include <type_traits>

#include "support/error.h"
#include "support/narrow_float.h"

// Enumerator, C++ type, name.
#define TENON_DATA_TYPES(X)         \
  X(Float32, float, "float32")      \
  X(Float64, double, "float64")     \
  X(Float16, Float16, "float16")    \
  X(BFloat16, BFloat16, "bfloat16") \
  X(Int8, int8_t, "int8")           \
  X(Int16, int16_t, "int16")        \
  X(Int32, int32_t, "int32")        \
  X(Int64, int64_t, "int64")        \
  X(UInt8, uint8_t, "uint8")        \
  X(UInt16, uint16_t, "uint16")     \
  X(UInt32, uint32_t, "uint32")     \
  X(UInt64, uint64_t, "uint64")     \
  X(Bool, bool, "bool")

namespace tenon {

template <>
inline constexpr DataType dataTypeOf<Float16> = DataType::Float16;
template <>
inline constexpr DataType dataTypeOf<BFloat16> = DataType::BFloat16;

/// Calls `visitor.template operator()<T>()` with the C++ type of `type`.
template <typename Visitor>
decltype(auto) visitType(DataType type, Visitor&& visitor) {
  switch (type) {
#define TENON_CASE(Name, Type, text) \
  case DataType::Name: return visitor.template operator()<Type>();
    TENON_DATA_TYPES(TENON_CASE)
#undef TENON_CASE
  }
  fail("{} is not an element type", static_cast<int>(type));
}

/// The type with that TensorProto.DataType number. Throws, naming it, if Tenon lacks it.
DataType dataTypeFromOnnx(int64_t number);

inline bool isNarrowFloat(DataType type) { return type == DataType::Float16 || type == DataType::BFloat16; }
inline bool isFloat(DataType type) {
  return isNarrowFloat(type) || type == DataType::Float32 || type == DataType::Float64;
}
inline bool isInteger(DataType type) { return !isFloat(type) && type != DataType::Bool; }

/// The type in which arithmetic on `type` is done.
inline DataType computedType(DataType type) { return isNarrowFloat(type) ? DataType::Float32 : type; }

}  // namespace tenon
