// The image file formats. Each gives the pixels that Pillow gives on converting to RGB.
#pragma once

#include <string>

#include "visual/image/bitmap.h"

namespace tenon::visual {

/// What a file says of itself before it is decoded.
struct Header {
  /// As stored, which may be on its side.
  ImageSize size;
  std::string exif = {};
  std::string xmp = {};
};

struct Format {
  bool (*recognises)(std::string_view file);
  Header (*readHeader)(std::string_view file);
  void (*decode)(std::string_view file, Bitmap& to);
};

extern const Format jpegFormat;
extern const Format pngFormat;
extern const Format webpFormat;

inline constexpr std::string_view exifSignature{"Exif\0\0", 6};

inline const uint8_t* bytesOf(std::string_view file) { return reinterpret_cast<const uint8_t*>(file.data()); }

}  // namespace tenon::visual
