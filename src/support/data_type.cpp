// Sizes and names of element types, and the arithmetic of shapes.
#include "support/data_type.h"

#include <algorithm>
#include <map>

namespace tenon {

size_t sizeOf(DataType type) {
  return visitType(type, []<typename T>() { return sizeof(T); });
}

std::string_view nameOf(DataType type) {
  switch (type) {
#define TENON_CASE(Name, Type, text) \
  case DataType::Name: return text;
    TENON_DATA_TYPES(TENON_CASE)
#undef TENON_CASE
  }
  fail("{} is not an element type", static_cast<int>(type));
}

DataType dataTypeFromOnnx(int64_t number) {
#define TENON_MATCH(Name, Type, text) \
  if (number == static_cast<int64_t>(DataType::Name)) return DataType::Name;
  TENON_DATA_TYPES(TENON_MATCH)
#undef TENON_MATCH

  static const std::map<int64_t, std::string_view> unsupported{
      {8, "string"},      {14, "complex64"},      {15, "complex128"}, {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {21, "uint4"},      {22, "int4"},         {23, "float4e2m1"},
      {24, "float8e8m0"}, {25, "uint2"},          {26, "int2"}};
  if (number == 0) fail("the element type is not set");
  const auto name = unsupported.find(number);
  if (name == unsupported.end()) fail("element type number {} is not supported", number);
  fail("element type {} is not supported", name->second);
}

int64_t elementCount(const Shape& shape) {
  int64_t count = 1;
  bool overflows = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative dimension", toString(shape));
    overflows |= __builtin_mul_overflow(count, size, &count);
  }
  if (overflows && std::ranges::count(shape, 0) == 0) fail("shape {} has too many elements", toString(shape));
  return count;
}

std::string toString(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return fmt::format("[{}]", text);
}

}  // namespace tenon
