// Antialiased resizing that gives the same bytes as torchvision or Pillow.
#pragma once

#include "visual/image/bitmap.h"

namespace tenon::visual {

/// The values are Pillow's, which is how preprocessor_config.json names them.
enum class Filter { Lanczos = 1, Bilinear = 2, Bicubic = 3 };

/// The cubic convolution kernel, whose slope at a distance of one is `slope`.
double cubic(double distance, double slope);

/// Keeps its working memory between images.
class Resizer {
 public:
  explicit Resizer(ResizeLike library) : library_(library) {}

  /// Computes only the `extent` pixels at `corner` of the resized image, which must lie within it.
  void resize(const Bitmap& from, ImageSize size, Filter filter, Point corner, ImageSize extent, Bitmap& to);

  void resize(const Bitmap& from, ImageSize size, Filter filter, Bitmap& to) {
    resize(from, size, filter, {}, size, to);
  }

 private:
  ResizeLike library_;
  Bitmap narrowed_;
  Bitmap columns_;
};

}  // namespace tenon::visual
