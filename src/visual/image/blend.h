// The inner loops of resizing.
#pragma once

#include "visual/image/bitmap.h"

namespace tenon::visual {

struct Weights {
  std::span<const int32_t> values;
  int fractionBits;
};

/// The rounded and clamped sum of consecutive rows, each times its weight. `width` is a multiple of Bitmap::block.
void blendRows(const Pixel* rows, int64_t width, const Weights& weights, Pixel* to);

/// Writes the rows of `size` pixels as columns.
void transpose(const Pixel* from, int64_t fromStride, ImageSize size, Pixel* to, int64_t toStride);

}  // namespace tenon::visual
