// Finds a model's settings among the places where transformers has kept them.
#include "visual/model.h"

#include <algorithm>

#include "support/error.h"
#include "visual/folder.h"

namespace tenon::visual {
namespace {

/// Keeps every count of patches within the 32 bits of a segment offset.
constexpr int64_t tokenLimit = 1 << 24;

Settings processorOf(const std::filesystem::path& folder) {
  constexpr std::string_view key = "image_processor";
  if (const std::filesystem::path path = fileIn(folder, processorFile); exists(path)) {
    const Settings file = Settings::load(path);
    return file.has(key) ? file.section(key) : file;
  }
  const std::filesystem::path combined = folder / "processor_config.json";
  return exists(combined) ? Settings::load(combined).section(key) : Settings((folder / processorFile).string());
}

}  // namespace

Model::Model(const std::filesystem::path& folder)
    : folder(folder),
      config(Settings::load(fileIn(folder, configFile))),
      vision(config.has("vision_config") ? config.section("vision_config") : config),
      processor(processorOf(folder)) {}

void Model::setLimits(Limits tokens) {
  if (tokens.least < 1 || tokens.least > tokens.mostPerImage || tokens.mostPerImage > tokens.most ||
      tokens.most > tokenLimit) {
    fail("the limits must keep 1 <= minImageTokens ({}) <= maxImageTokensPerImage ({}) <= maxImageTokens ({}) <= {}",
         tokens.least, tokens.mostPerImage, tokens.most, tokenLimit);
  }
  limits = tokens;
}

const TensorInfo* Model::findInput(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &TensorInfo::name);
  return found == inputs.end() ? nullptr : &*found;
}

const TensorInfo& Model::input(std::string_view name, size_t rank) const {
  const TensorInfo* found = findInput(name);
  if (found == nullptr) fail("the graph in '{}' lacks the input '{}'; see docs/visual.md", folder.string(), name);
  if (found->shape.size() != rank) fail("input '{}' has {} axes, but must have {}", name, found->shape.size(), rank);
  return *found;
}

}  // namespace tenon::visual
