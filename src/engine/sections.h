// The container of an engine file: named, checksummed, aligned sections. docs/engines.md gives the layout.
#pragma once

#include <map>

#include "support/files.h"

namespace tenon::engine {

inline constexpr std::string_view engineMagic = "TENONENG";

/// A name has at most 24 bytes.
using Sections = std::map<std::string, SharedBytes, std::less<>>;

SharedBytes toBytes(std::string text);

/// The sections borrow from the file.
Sections readSections(const SharedBytes& file);

void writeSections(const Sections& sections, const std::filesystem::path& path);

}  // namespace tenon::engine
