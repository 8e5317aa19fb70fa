// A dense, row-major tensor in host memory.
#pragma once

#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <span>

#include "tenon/types.h"

namespace tenon {

/// Copies share their elements, as copies of a shared_ptr do.
class Tensor {
 public:
  /// An empty float32 tensor of shape [0].
  Tensor() = default;

  /// Allocates zeroed elements, aligned to 64 bytes.
  Tensor(DataType type, Shape shape);

  /// Copies `values`, which must be as many as the shape holds.
  template <typename T>
  Tensor(Shape shape, const std::vector<T>& values) : Tensor(dataTypeOf<T>, std::move(shape)) {
    expectCount(values.size());
    std::copy(values.begin(), values.end(), mutableValues<T>().begin());
  }

  /// A read-only tensor over memory that `owner` keeps alive, or that outlives the tensor if there is no owner.
  /// The memory need not be aligned; values() needs it to be, which aligned() ensures.
  static Tensor borrow(DataType type, Shape shape, const void* data, std::shared_ptr<const void> owner = {});

  /// Reads a NumPy `.npy` file or an ONNX TensorProto file, told apart by their content.
  static Tensor load(const std::filesystem::path& path);

  /// Writes a TensorProto called `name` if the path ends in `.pb`, and otherwise a `.npy` file.
  void save(const std::filesystem::path& path, std::string_view name = {}) const;

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return elementCount(shape_); }
  size_t byteSize() const { return static_cast<size_t>(size()) * sizeOf(type_); }

  const void* data() const { return data_.get(); }

  bool isBorrowed() const { return !writable_; }

  /// Throws for a borrowed tensor.
  void* mutableData();

  /// The elements. Throws unless T is the element type.
  template <typename T>
  std::span<const T> values() const {
    expectType(dataTypeOf<T>);
    return {static_cast<const T*>(data()), static_cast<size_t>(size())};
  }

  template <typename T>
  std::span<T> mutableValues() {
    expectType(dataTypeOf<T>);
    return {static_cast<T*>(mutableData()), static_cast<size_t>(size())};
  }

  /// The same elements in another shape.
  Tensor reshaped(Shape shape) const;

  /// This tensor if its address suits its type, and otherwise a copy.
  Tensor aligned() const;

  /// The elements in another type, converted as ONNX's Cast does.
  Tensor converted(DataType type) const;

 private:
  void expectType(DataType type) const;
  void expectCount(size_t count) const;

  DataType type_ = DataType::Float32;
  Shape shape_{0};
  std::shared_ptr<const void> data_;
  bool writable_ = true;
};

/// Tensors by name.
using Tensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace tenon
