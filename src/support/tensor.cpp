// Allocating, viewing and converting host tensors.
#include "tenon/tensor.h"

#include <sys/mman.h>

#include <cstdlib>
#include <limits>

#include "support/data_type.h"

namespace tenon {
namespace {

constexpr size_t alignment = 64;

size_t checkedByteSize(DataType type, const Shape& shape) {
  const auto count = static_cast<size_t>(elementCount(shape));
  if (count > std::numeric_limits<int64_t>::max() / sizeOf(type)) {
    fail("shape {} has too many elements", toString(shape));
  }
  return count * sizeOf(type);
}

/// Page faults would otherwise take most of the time of filling a large block.
void preferHugePages(void* start, size_t size) {
  constexpr size_t hugePage = size_t{2} << 20;
  if (std::align(hugePage, hugePage, start, size) != nullptr) madvise(start, size - size % hugePage, MADV_HUGEPAGE);
}

/// `from` may have any alignment.
template <typename To, typename From>
void convertElements(To* __restrict to, const std::byte* __restrict from, size_t count) {
  // The compiler vectorises loads and stores of integers, but not of structures or bools.
  using Stored = std::conditional_t<std::is_class_v<From>, uint16_t,
                                    std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>>;
  for (size_t index = 0; index < count; ++index) {
    Stored stored;
    std::memcpy(&stored, from + index * sizeof(Stored), sizeof(Stored));
    From value;
    if constexpr (std::is_class_v<From>) {
      value.bits = stored;
    } else {
      value = static_cast<From>(stored);
    }
    if constexpr (std::is_class_v<To>) {
      to[index].bits = convert<To>(value).bits;
    } else {
      to[index] = convert<To>(value);
    }
  }
}

}  // namespace

Tensor::Tensor(DataType type, Shape shape) : type_(type), shape_(std::move(shape)) {
  const size_t bytes = checkedByteSize(type_, shape_);
  size_t space = bytes + alignment;
  // Unlike aligned_alloc and memset, calloc leaves the fresh pages of a large block untouched.
  void* start = std::calloc(space, 1);
  if (start == nullptr) {
    fail("out of memory: a {} tensor of shape {} needs {} bytes", nameOf(type_), toString(shape_), bytes);
  }
  preferHugePages(start, space);
  const std::shared_ptr<void> block(start, [](void* address) { std::free(address); });
  data_ = {block, std::align(alignment, bytes, start, space)};
}

Tensor Tensor::borrow(DataType type, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  if (checkedByteSize(type, shape) > 0 && data == nullptr) {
    fail("a tensor of shape {} can't borrow a null address", toString(shape));
  }
  Tensor tensor;
  tensor.type_ = type;
  tensor.shape_ = std::move(shape);
  tensor.data_ = {std::move(owner), data};
  tensor.writable_ = false;
  return tensor;
}

void* Tensor::mutableData() {
  if (!writable_) fail("a borrowed tensor is read-only; copy its elements into a new tensor to change them");
  return const_cast<void*>(data_.get());
}

Tensor Tensor::reshaped(Shape shape) const {
  if (elementCount(shape) != size()) fail("cannot reshape {} to {}", toString(shape_), toString(shape));
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::aligned() const {
  if (reinterpret_cast<uintptr_t>(data()) % sizeOf(type_) == 0) return *this;
  Tensor copy(type_, shape_);
  std::memcpy(copy.mutableData(), data(), byteSize());
  return copy;
}

Tensor Tensor::converted(DataType type) const {
  if (type == type_) return aligned();
  Tensor result(type, shape_);
  visitType(type, [&]<typename To>() {
    visitType(type_, [&]<typename From>() {
      convertElements<To, From>(static_cast<To*>(result.mutableData()), static_cast<const std::byte*>(data()),
                                static_cast<size_t>(size()));
    });
  });
  return result;
}

void Tensor::expectType(DataType type) const {
  if (type != type_) fail("the tensor holds {}, not {}", nameOf(type_), nameOf(type));
}

void Tensor::expectCount(size_t count) const {
  if (count != static_cast<size_t>(size())) {
    fail("shape {} holds {} elements, but {} were given", toString(shape_), size(), count);
  }
}

}  // namespace tenon
