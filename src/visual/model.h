// What is known of a visual encoder, both when its engine is built and when it is run.
#pragma once

#include "tenon/engine.h"
#include "visual/settings.h"

namespace tenon::visual {

/// In tokens as a user gives them, or in a family's own units.
struct Limits {
  int64_t least;
  int64_t mostPerImage;
  int64_t most;

  bool operator==(const Limits&) const = default;
};

struct Model {
  /// Reads the JSON files of an ONNX folder or an engine folder.
  explicit Model(const std::filesystem::path& folder);

  /// Throws, naming them, unless the limits are in order and within reason.
  void setLimits(Limits tokens);

  /// Null if the graph has no such input.
  const TensorInfo* findInput(std::string_view name) const;
  /// Throws unless the graph has it, with that rank.
  const TensorInfo& input(std::string_view name, size_t rank) const;

  std::filesystem::path folder;
  Settings config;
  /// The `vision_config`, or all of the configuration if the model is nothing but an encoder.
  Settings vision;
  /// The image processor's. Empty if the folder has none.
  Settings processor;
  std::vector<TensorInfo> inputs;
  Limits limits = {};
};

}  // namespace tenon::visual
