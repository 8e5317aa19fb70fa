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

/// Parses a ModelProto. Tensors borrow from `model`, or from what `open` returns for an external location.
Network read(const SharedBytes& model, const std::function<SharedBytes(const std::string& location)>& open);

/// Serializes a ModelProto, deterministically. `store` is offered every tensor, in attributes and subgraphs too, and
/// returns where it put the bytes, or nothing to have them kept inline.
std::string write(const Network& network, const std::function<std::optional<ExternalData>(const Tensor&)>& store);

}  // namespace tenon::onnx
