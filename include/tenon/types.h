// Element types and shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// The values are those of ONNX's TensorProto.DataType. A bool is one byte, 0 or 1.
enum class DataType : int32_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
};

/// Bytes in one element.
size_t sizeOf(DataType type);

/// The name that NumPy would use, such as "float32".
std::string_view nameOf(DataType type);

using Shape = std::vector<int64_t>;

/// The product of the dimensions. Throws if one is negative or the product overflows.
int64_t elementCount(const Shape& shape);

/// A declared dimension. One that is chosen at run time has size -1; those with the same name are equal.
struct Dimension {
  int64_t size = -1;
  std::string name;

  bool isDynamic() const { return size < 0; }
};

/// The DataType of a C++ type.
template <typename T>
inline constexpr DataType dataTypeOf = T::isNotAnElementType;
template <>
inline constexpr DataType dataTypeOf<float> = DataType::Float32;
template <>
inline constexpr DataType dataTypeOf<double> = DataType::Float64;
template <>
inline constexpr DataType dataTypeOf<bool> = DataType::Bool;
template <>
inline constexpr DataType dataTypeOf<int8_t> = DataType::Int8;
template <>
inline constexpr DataType dataTypeOf<int16_t> = DataType::Int16;
template <>
inline constexpr DataType dataTypeOf<int32_t> = DataType::Int32;
template <>
inline constexpr DataType dataTypeOf<int64_t> = DataType::Int64;
template <>
inline constexpr DataType dataTypeOf<uint8_t> = DataType::UInt8;
template <>
inline constexpr DataType dataTypeOf<uint16_t> = DataType::UInt16;
template <>
inline constexpr DataType dataTypeOf<uint32_t> = DataType::UInt32;
template <>
inline constexpr DataType dataTypeOf<uint64_t> = DataType::UInt64;

}  // namespace tenon
