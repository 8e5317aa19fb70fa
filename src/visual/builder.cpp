// VisualBuilder: makes a profile from the token limits, builds the engine, and writes its folder.
#include <fmt/format.h>

#include "support/files.h"
#include "support/log.h"
#include "tenon/visual_builder.h"
#include "visual/family.h"
#include "visual/folder.h"

namespace tenon {
namespace {

using namespace visual;

struct LimitField {
  int64_t VisualBuilderConfig::*member;
  const char* name;
  const char* key;
};

constexpr std::array<LimitField, 3> limitFields{{
    {&VisualBuilderConfig::minImageTokens, "minImageTokens", "min_image_tokens"},
    {&VisualBuilderConfig::maxImageTokens, "maxImageTokens", "max_image_tokens"},
    {&VisualBuilderConfig::maxImageTokensPerImage, "maxImageTokensPerImage", "max_image_tokens_per_image"},
}};

constexpr const char* nativeAttentionKey = "use_trt_native_vit_attn";

std::vector<TensorInfo> inputsOf(const Network& network) {
  std::vector<TensorInfo> inputs;
  for (const auto& [name, type, shape] : network.graph.inputs) {
    if (!type || !shape) fail("input '{}' must declare its type and shape", name);
    inputs.push_back({name, *type, *shape});
  }
  return inputs;
}

bool attendsNatively(const Network& network) {
  return std::ranges::count(network.graph.nodes, "TRT_Attention", &Node::type) > 0;
}

Profile profileOf(const Family& family, const Model& model) {
  return {inputShapes(family, model.inputs, {1, family.limits().least, 1}),
          inputShapes(family, model.inputs, family.typical()), inputShapes(family, model.inputs, family.largest())};
}

void reportLimits(std::string_view title, const Family& family, const Model& model) {
  const auto [least, mostPerImage, most] = family.limits();
  const int64_t tokens = family.tokensPerUnit();
  if (tokens == 1) {
    report(Severity::Info, "{}: {} to {} tokens an image, and {} a run", title, model.limits.least, mostPerImage, most);
  } else {
    report(Severity::Info, "{}: in whole tiles of {} tokens, the limits are {} to {} tokens an image, and {} a run",
           title, tokens, least * tokens, mostPerImage * tokens, most * tokens);
  }
}

void reportKernels(const Engine& engine) {
  Context context = engine.createContext();
  for (const auto& [name, shape] : engine.typicalShapes()) context.setInputShape(name, shape);
  for (const KernelInfo& kernel : context.kernels()) {
    report(Severity::Info, "{} {} ({}): {}", kernel.kind, kernel.problem, kernel.tactic, fmt::join(kernel.nodes, ", "));
  }
}

void writeFile(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace

VisualBuilderConfig VisualBuilderConfig::fromJson(const Json& json) {
  VisualBuilderConfig config;
  for (const auto& [member, name, key] : limitFields) {
    if (!json.contains(key)) continue;
    if (!json[key].is_number()) fail("'{}' is {}, but must be a number", key, json[key].dump());
    json[key].get_to(config.*member);
  }
  if (json.contains(nativeAttentionKey)) {
    if (!json[nativeAttentionKey].is_boolean()) fail("'{}' must be true or false", nativeAttentionKey);
    json[nativeAttentionKey].get_to(config.useTrtNativeVitAttn);
  }
  return config;
}

Json VisualBuilderConfig::toJson() const {
  Json json{{nativeAttentionKey, useTrtNativeVitAttn}, {"max_cu_seqlen_groups", std::max<int64_t>(maxImageTokens, 1)}};
  for (const auto& [member, name, key] : limitFields) json[key] = this->*member;
  return json;
}

std::string VisualBuilderConfig::toString() const {
  std::string text = "VisualBuilderConfig:\n";
  for (const auto& [member, name, key] : limitFields) text += fmt::format("  {}: {}\n", name, this->*member);
  return text;
}

VisualBuilder::VisualBuilder(const std::filesystem::path& onnxDir, const std::filesystem::path& engineDir,
                             const VisualBuilderConfig& config, const BuildConfig& settings,
                             const RuntimeOptions& options)
    : onnxDir_(onnxDir), engineDir_(engineDir), config_(config), settings_(settings), options_(options) {}

bool VisualBuilder::build() {
  try {
    buildOrThrow();
    return true;
  } catch (const std::exception& error) {
    report(Severity::Warning, "the visual engine was not built: {}", error.what());
    return false;
  }
}

void VisualBuilder::buildOrThrow() {
  if (!settings_.profiles.empty()) fail("a visual engine's profile comes from its token limits, so none may be given");
  Model model(onnxDir_);
  model.setLimits({config_.minImageTokens, config_.maxImageTokensPerImage, config_.maxImageTokens});
  const FamilyEntry& entry = findFamily(model);
  const Network network = Network::load(onnxDir_ / modelFile);
  model.inputs = inputsOf(network);
  const std::unique_ptr<Family> family = entry.make(model);

  VisualBuilderConfig recorded = config_;
  recorded.useTrtNativeVitAttn = attendsNatively(network);
  if (config_.useTrtNativeVitAttn && !recorded.useTrtNativeVitAttn) {
    fail("useTrtNativeVitAttn is set, but '{}' has no TRT_Attention node", (onnxDir_ / modelFile).string());
  }
  BuildConfig settings = settings_;
  settings.profiles = {profileOf(*family, model)};
  if (model.processor.isEmpty()) {
    report(Severity::Warning, "'{}' is missing or empty, so {}", model.processor.file(),
           entry.needsProcessor ? "the engine folder will need one before it can be run"
                                : "images will be prepared by the family's defaults");
  }
  reportLimits(entry.title, *family, model);
  prepareFolder(engineDir_);

  const Engine engine = Engine::build(network, settings, options_);
  if (config_.profilingDetailed) reportKernels(engine);
  Json config = model.config.json();
  config["builder_config"] = recorded.toJson();
  updateFolder(engineDir_, [&](const std::filesystem::path& draft) {
    const auto copy = [&](std::string_view name) { writeFile(draft / name, mapFile(fileIn(onnxDir_, name)).text()); };
    engine.save(draft / engineFile);
    writeFile(draft / configFile, config.dump(2) + "\n");
    for (const std::string& name : family->extraFiles()) copy(name);
    if (exists(fileIn(onnxDir_, processorFile))) {
      copy(processorFile);
    } else if (!model.processor.isEmpty() || exists(engineDir_ / processorFile)) {
      // Even with no keys, it must replace that of the previous model.
      writeFile(draft / processorFile, model.processor.json().dump(2) + "\n");
    }
  });
}

}  // namespace tenon
