// Spells protobuf by hand, with field numbers from onnx.proto, so that tests share nothing with the code under test.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::test {

inline std::string varint(int64_t number) {
  std::string bytes;
  auto rest = static_cast<uint64_t>(number);
  for (; rest > 127; rest >>= 7) bytes += static_cast<char>(rest | 128);
  return bytes + static_cast<char>(rest);
}

inline std::string field(int64_t number, int64_t value) { return varint(number << 3) + varint(value); }

inline std::string field(int64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(std::ssize(bytes)) + bytes;
}

template <typename T>
std::string bytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// The start of a TensorProto.
inline std::string tensorHead(const std::string& name, int64_t type, const Shape& shape) {
  std::string bytes;
  for (const int64_t size : shape) bytes += field(1, size);
  return bytes + field(2, type) + field(8, name);
}

template <typename T>
std::vector<T> valuesOf(const Tensor& tensor) {
  const Tensor aligned = tensor.aligned();
  return {aligned.values<T>().begin(), aligned.values<T>().end()};
}

}  // namespace tenon::test
