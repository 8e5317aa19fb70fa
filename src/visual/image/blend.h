// The inner loops of resizing.
#pragma once

#include "visual/image/bitmap.h"

namespace tenon::visual {

/// The fraction bits of a weight. They leave room in 32 for a byte, a sign and a filter's overshoot.
constexpr int weightBits = 22;

/// The rounded and clamped sum of consecutive rows, each times its weight. `width` is a multiple of Bitmap::block.
void blendRows(const Pixel* rows, int64_t width, std::span<const int32_t> weights, Pixel* to);

/// Writes the rows of `size` pixels as columns.
void transpose(const Pixel* from, int64_t fromStride, ImageSize size, Pixel* to, int64_t toStride);

}  // namespace tenon::visual
