// The files of an ONNX folder or an engine folder.
#pragma once

#include <functional>

#include "visual/settings.h"

namespace tenon::visual {

inline constexpr const char* modelFile = "model.onnx";
inline constexpr const char* engineFile = "visual.engine";
inline constexpr const char* configFile = "config.json";
inline constexpr const char* processorFile = "preprocessor_config.json";

/// Where a folder's file is, even if an update of the folder was killed halfway.
std::filesystem::path fileIn(const std::filesystem::path& folder, std::string_view name);

/// Makes the folder if it is absent, and throws unless files can be written there.
void prepareFolder(const std::filesystem::path& folder);

/// Calls `write` with an empty folder. For readers that use fileIn, all that it writes there then appears in `folder`
/// at one instant. Other files are left alone.
void updateFolder(const std::filesystem::path& folder, const std::function<void(const std::filesystem::path&)>& write);

}  // namespace tenon::visual
