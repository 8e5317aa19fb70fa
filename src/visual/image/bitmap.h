// Pixels in memory, in the form that decoders write and resizing reads.
#pragma once

#include <array>

#include "tenon/image.h"

namespace tenon::visual {

/// Red, green, blue, and a byte without meaning that lets a pixel move as one word.
using Pixel = std::array<uint8_t, 4>;

struct Point {
  int64_t x = 0;
  int64_t y = 0;
};

/// Meant to be reused: fresh memory costs about as much in page faults as resizing does.
class Bitmap {
 public:
  /// Rows are padded to a multiple of this many pixels, so that vector loops need no remainder.
  static constexpr int64_t block = 16;

  /// Leaves the pixels undefined.
  void reshape(ImageSize size);

  /// Becomes `size` pixels of `background`, under whatever part of `picture` falls there with its corner `at`.
  void compose(ImageSize size, Pixel background, const Bitmap& picture, Point at);

  ImageSize size() const { return size_; }
  /// In pixels.
  int64_t stride() const { return (size_.width + block - 1) / block * block; }

  Pixel* row(int64_t y) { return pixels_.get() + y * stride(); }
  const Pixel* row(int64_t y) const { return pixels_.get() + y * stride(); }

 private:
  ImageSize size_;
  int64_t capacity_ = 0;
  std::unique_ptr<Pixel[]> pixels_;
};

}  // namespace tenon::visual
