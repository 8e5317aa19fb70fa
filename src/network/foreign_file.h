// Recognises the files that people pass by mistake for a model, an engine or a tensor.
#pragma once

#include <string_view>

namespace tenon {

inline constexpr std::string_view engineMagic = "TENONENG";
inline constexpr std::string_view gitLfsPointer = "version https://git-lfs";

/// Throws, saying what it is and what to do, if the content is empty or of a well-known kind that Tenon doesn't read.
void refuseForeignFile(std::string_view content);

}  // namespace tenon
