// Images, as files, as the bytes of files, or as pixels.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <variant>

namespace tenon {

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

/// The size past which Pillow, too, refuses an image.
inline constexpr int64_t defaultMaxPixels = 178'956'970;

/// The library whose resizing to reproduce. They round weights differently, and so differ by a level or two of 255.
enum class ResizeLike {
  /// What transformers' processors use by default.
  Torchvision,
  Pillow,
};

/// Rows of red, green and blue bytes.
struct Image {
  /// Decodes a JPEG, PNG or WebP file, told apart by their content, and turns it upright. Alpha is dropped.
  static Image load(const std::filesystem::path& path, int64_t maxPixels = defaultMaxPixels);

  ImageSize size;
  const uint8_t* pixels = nullptr;
  /// Bytes from one row to the next. Zero means three times the width.
  size_t stride = 0;
  /// Keeps the pixels alive, if the caller doesn't.
  std::shared_ptr<const void> owner = {};
};

/// A JPEG, PNG or WebP file, the bytes of one, or pixels.
using ImageSource = std::variant<std::filesystem::path, std::span<const std::byte>, Image>;

}  // namespace tenon
