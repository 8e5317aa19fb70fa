// Antialiased resizing that gives the same bytes as Pillow.
#pragma once

#include "visual/image/bitmap.h"

namespace tenon::visual {

/// The values are Pillow's, which is how preprocessor_config.json names them.
enum class Filter { Nearest = 0, Lanczos = 1, Bilinear = 2, Bicubic = 3, Box = 4, Hamming = 5 };

/// The cubic convolution kernel, whose slope at a distance of one is `slope`.
double cubic(double distance, double slope);

/// Keeps its working memory between images.
class Resizer {
 public:
  /// Computes only the `extent` pixels at `corner` of the resized image, which must lie within it.
  void resize(const Bitmap& from, ImageSize size, Filter filter, Point corner, ImageSize extent, Bitmap& to);

  void resize(const Bitmap& from, ImageSize size, Filter filter, Bitmap& to) {
    resize(from, size, filter, {}, size, to);
  }

 private:
  Bitmap narrowed_;
  Bitmap columns_;
};

}  // namespace tenon::visual
