// A safetensors file is the 64-bit length of a JSON header, that header, and the bytes that it describes.
#include "visual/safetensors.h"

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"

namespace tenon::visual {

std::vector<float> readSafetensor(const std::filesystem::path& path, const std::string& name) {
  const SharedBytes file = mapFile(path);
  try {
    uint64_t headerSize = 0;
    const std::string_view rest = file.text().substr(sizeof headerSize);
    std::memcpy(&headerSize, file.bytes.data(), sizeof headerSize);
    const nlohmann::json entry = nlohmann::json::parse(rest.substr(0, headerSize)).at(name);
    const std::map<std::string, DataType> types{
        {"F16", DataType::Float16}, {"BF16", DataType::BFloat16}, {"F32", DataType::Float32}};
    const DataType type = types.at(entry.at("dtype"));
    const int64_t count = elementCount(entry.at("shape").get<Shape>());
    const std::string_view data = rest.substr(headerSize).substr(entry.at("data_offsets").at(0));
    if (data.size() / sizeOf(type) < static_cast<size_t>(count)) throw std::out_of_range(name);
    const Tensor values = Tensor::borrow(type, {count}, data.data()).aligned().converted(DataType::Float32);
    return {values.values<float>().begin(), values.values<float>().end()};
  } catch (const std::exception&) {
    fail("'{}' must be a whole safetensors file, with a tensor '{}' of floats", path.string(), name);
  }
}

}  // namespace tenon::visual
