// ONNX's wire format, for networks whose weights are stored somewhere of the caller's choosing.
#pragma once

#include <functional>

#include "support/files.h"
#include "tenon/network.h"

namespace tenon::onnx {

/// Where a tensor's bytes lie outside the model.
struct ExternalData {
  std::string location;
  uint64_t offset = 0;
};

using OpenExternal = std::function<SharedBytes(const std::string& location)>;
using StoreExternal = std::function<std::optional<ExternalData>(const Tensor&)>;

/// Parses a ModelProto. Tensors borrow from `model`, or from what `open` returns for an external location.
Network read(const SharedBytes& model, const OpenExternal& open);

/// Serializes a ModelProto, deterministically. `store` is offered every tensor, in attributes and subgraphs too, and
/// returns where it put the bytes, or nothing to have them kept inline.
std::string write(const Network& network, const StoreExternal& store);

/// Network::save, with the size of the ONNX file past which its weights go into `<path>.data`.
void save(const Network& network, const std::filesystem::path& path, size_t maxBytes);

}  // namespace tenon::onnx
