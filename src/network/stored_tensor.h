// The two forms in which a tensor is stored: ONNX's TensorProto and NumPy's .npy.
#pragma once

#include <protozero/pbf_writer.hpp>

#include "network/onnx.h"

namespace tenon {

/// Borrows little-endian, row-major elements, which must be exactly as many as the shape holds.
Tensor tensorOver(DataType type, const Shape& shape, std::string_view bytes, std::shared_ptr<const void> owner);

namespace onnx {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// `owner` keeps `message` alive. Malformed bytes throw a protozero::exception.
NamedTensor readTensor(std::string_view message, const std::shared_ptr<const void>& owner, const OpenExternal& open);

void writeTensor(protozero::pbf_writer& message, std::string_view name, const Tensor& tensor,
                 const std::optional<ExternalData>& external);

}  // namespace onnx

namespace npy {

inline constexpr std::string_view magic = "\x93NUMPY";

Tensor read(const SharedBytes& file);

/// Writes bfloat16, which NumPy lacks, as float32.
void write(AtomicFile& file, const Tensor& tensor);

}  // namespace npy
}  // namespace tenon
