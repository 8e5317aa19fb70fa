// Reading a tensor from a safetensors file.
#pragma once

#include "tenon/tensor.h"

namespace tenon::visual {

/// Its elements in order, whatever its shape. It must hold 16-bit or 32-bit floats.
std::vector<float> readSafetensor(const std::filesystem::path& path, const std::string& name);

}  // namespace tenon::visual
