// Builds the engine folder of a vision-language model's visual encoder from its ONNX folder.
#pragma once

#include <nlohmann/json.hpp>

#include "tenon/config.h"

namespace tenon {

using Json = nlohmann::json;

struct VisualBuilderConfig {
  /// Missing keys keep their defaults, and unknown ones are ignored. The limits are checked by the build.
  static VisualBuilderConfig fromJson(const Json& json);
  Json toJson() const;
  std::string toString() const;

  /// The fewest image tokens in a run, and so the fewest to which a small image is enlarged.
  int64_t minImageTokens = 4;
  /// The most image tokens in a run.
  int64_t maxImageTokens = 1024;
  /// The most tokens to which a large image is reduced.
  int64_t maxImageTokensPerImage = 512;
  /// Logs each kernel of the engine, with the ONNX nodes that it computes. Not serialized.
  bool profilingDetailed = false;
  /// Insists on a model that attends by TRT_Attention. The engine folder records what the model does.
  bool useTrtNativeVitAttn = false;
};

class VisualBuilder {
 public:
  /// `settings` holds the precision for an FP32 export. It must have no profile, since the limits make one.
  VisualBuilder(const std::filesystem::path& onnxDir, const std::filesystem::path& engineDir,
                const VisualBuilderConfig& config, const BuildConfig& settings = {},
                const RuntimeOptions& options = {});
  ~VisualBuilder() noexcept = default;

  /// Logs the reason for a failure. One that fails or is killed leaves a previous engine folder usable.
  bool build();

  /// The same, but throws the reason.
  void buildOrThrow();

 private:
  std::filesystem::path onnxDir_;
  std::filesystem::path engineDir_;
  VisualBuilderConfig config_;
  BuildConfig settings_;
  RuntimeOptions options_;
};

}  // namespace tenon
