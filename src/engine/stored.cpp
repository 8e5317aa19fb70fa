#include "engine/stored.h"

#include <nlohmann/json.hpp>

#include "engine/narrow_weights.h"
#include "network/onnx.h"

namespace tenon {

NLOHMANN_JSON_SERIALIZE_ENUM(Precision, {{Precision::Float32, "float32"},
                                         {Precision::Float16, "float16"},
                                         {Precision::BFloat16, "bfloat16"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, min, opt, max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BuildConfig, precision, tf32, profiles, optimizationLevel)

namespace engine {
namespace {

using Json = nlohmann::json;

/// Smaller tensors stay inside the ONNX model.
constexpr size_t smallestSeparateWeight = 1024;
constexpr std::string_view binaryPrefix = "kernel.";
constexpr int timingCacheVersion = 1;

const SharedBytes& sectionOf(const Sections& sections, std::string_view name) {
  const auto found = sections.find(name);
  if (found == sections.end()) fail("the engine has no section '{}'", name);
  return found->second;
}

template <typename Read>
auto parseJson(const SharedBytes& bytes, std::string_view what, Read read) {
  try {
    return read(Json::parse(bytes.text()));
  } catch (const Json::exception& error) {
    fail("{} is malformed: {}", what, error.what());
  }
}

}  // namespace

Sections storeModel(const Network& network, const BuildConfig& config) {
  Sections sections;
  const auto store = [&](const Tensor& weight) -> std::optional<onnx::ExternalData> {
    if (weight.byteSize() < smallestSeparateWeight) return std::nullopt;
    const std::string name = fmt::format("weight.{:08}", sections.size());
    const std::span bytes(static_cast<const std::byte*>(weight.data()), weight.byteSize());
    // The caller may go on to change a tensor that is not borrowed.
    sections[name] = weight.isBorrowed() ? SharedBytes{bytes, std::make_shared<Tensor>(weight)}
                                         : toBytes(std::string(static_cast<const char*>(weight.data()), bytes.size()));
    return onnx::ExternalData{name};
  };
  std::string model = onnx::write(narrowWeights(network, config.precision), store);
  sections["network"] = toBytes(std::move(model));
  try {
    sections["config"] = toBytes(Json(config).dump());
  } catch (const Json::exception& error) {
    fail("a profile names an input in other than UTF-8: {}", error.what());
  }
  return sections;
}

Network networkOf(const Sections& sections) {
  return onnx::read(sectionOf(sections, "network"), [&](const std::string& name) { return sectionOf(sections, name); });
}

BuildConfig configOf(const Sections& sections) {
  return parseJson(sectionOf(sections, "config"), "the engine's configuration",
                   [](const Json& json) { return json.get<BuildConfig>(); });
}

void storeTuning(const Tuning& tuning, Sections& sections) {
  std::erase_if(sections, [](const auto& section) { return section.first.starts_with(binaryPrefix); });
  Json kernels = Json::object();
  for (const auto& [key, code] : tuning.binaries) {
    const std::string name = fmt::format("{}{:08}", binaryPrefix, kernels.size());
    kernels[key] = name;
    sections[name] = toBytes(code);
  }
  sections["tuning"] =
      toBytes(Json{{"device", tuning.device}, {"choices", tuning.choices}, {"kernels", kernels}}.dump());
}

Tuning tuningOf(const Sections& sections) {
  if (!sections.contains("tuning")) return {};
  return parseJson(sectionOf(sections, "tuning"), "the engine's tuning", [&](const Json& json) {
    Tuning tuning{json.at("device").get<std::string>(), json.at("choices").get<plan::Choices>(), {}};
    for (const auto& [key, name] : json.at("kernels").items()) {
      tuning.binaries[key] = sectionOf(sections, name.template get<std::string>()).text();
    }
    return tuning;
  });
}

plan::Winners readTimingCache(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return {};
  const SharedBytes file = mapFile(path);
  if (file.bytes.empty()) return {};
  return parseJson(file, fmt::format("the timing cache '{}'", path.string()), [&](const Json& json) {
    if (json.at("tenonTimingCache") != timingCacheVersion)
      fail("the timing cache '{}' is from a later Tenon", path.string());
    return json.at("winners").get<plan::Winners>();
  });
}

void writeTimingCache(const plan::Winners& winners, const std::filesystem::path& path) {
  AtomicFile file(path);
  file.write(Json{{"tenonTimingCache", timingCacheVersion}, {"winners", winners}}.dump(1) + "\n");
  file.commit();
}

}  // namespace engine
}  // namespace tenon
