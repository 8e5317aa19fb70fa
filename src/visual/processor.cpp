// Rescales and normalizes pixels on their way into the upload buffer.
#include "visual/processor.h"

#include <algorithm>

#include "support/data_type.h"

namespace tenon::visual {
namespace {

constexpr int64_t levels = 256;

/// ITU-R 601's luma, in 16-bit fixed point.
uint8_t greyOf(Pixel pixel) { return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16; }

}  // namespace

Filter filterOf(const Settings& processor, Filter fallback) {
  return static_cast<Filter>(processor.integer("resample", static_cast<int64_t>(fallback), 1, 3));
}

Normalizer::Normalizer(const Settings& processor, const Statistics& fallback, DataType type, int64_t channels)
    : channels_(channels),
      factor_(processor.flag("do_rescale", true) ? processor.positive("rescale_factor", 1.0 / 255) : 1) {
  if (type != DataType::Float32 && !isNarrowFloat(type)) {
    fail("the graph takes pixels as {}, but must take float32, float16 or bfloat16", nameOf(type));
  }
  if (processor.flag("do_normalize", true)) {
    std::ranges::copy(processor.channels("image_mean", fallback.mean), mean_.begin());
    std::ranges::copy(processor.channels("image_std", fallback.deviation), deviation_.begin());
    if (std::ranges::min(deviation_) <= 0) processor.refuse("image_std", "above zero");
  }
  std::vector<float> values;
  for (int64_t k = 0; k < channels * levels; ++k) values.push_back((*this)(k / levels, static_cast<float>(k % levels)));
  table_ = Tensor({channels, levels}, values).converted(type);
}

template <typename Element>
void Normalizer::writePlanes(const Bitmap& from, Point corner, ImageSize size, Element* to, int64_t planeStride) const {
  const auto* table = static_cast<const Element*>(table_.data());
  for (int64_t y = 0; y < size.height; ++y) {
    const std::span row(from.row(corner.y + y) + corner.x, size.width);
    if (channels_ == 1) {
      for (const Pixel& pixel : row) *to++ = table[greyOf(pixel)];
      continue;
    }
    for (const Pixel& pixel : row) {
      to[0] = table[pixel[0]];
      to[planeStride] = table[levels + pixel[1]];
      to[2 * planeStride] = table[2 * levels + pixel[2]];
      ++to;
    }
  }
}

std::byte* Normalizer::write(const Bitmap& from, Point corner, ImageSize size, std::byte* to, int64_t copies) const {
  const int64_t area = size.width * size.height;
  const bool isWide = table_.type() == DataType::Float32;
  if (isWide) {
    writePlanes(from, corner, size, reinterpret_cast<float*>(to), area * copies);
  } else {
    writePlanes(from, corner, size, reinterpret_cast<uint16_t*>(to), area * copies);
  }
  const size_t planeBytes = area * (isWide ? sizeof(float) : sizeof(uint16_t));
  for (int64_t plane = 0; plane < channels_ * copies; ++plane, to += planeBytes) {
    if (plane % copies != 0) std::memcpy(to, to - planeBytes, planeBytes);
  }
  return to;
}

}  // namespace tenon::visual
