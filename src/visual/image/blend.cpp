// Highway compiles this file's blending loop once for each instruction set, and picks one at run time.
#include "visual/image/blend.h"

#include <algorithm>

// The extensions of AVX-512 and the scalable instruction sets add too little to be worth their compile time.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "visual/image/blend.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::visual::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Sums = hn::CappedTag<int32_t, Bitmap::block>;
using Bytes = hn::Rebind<uint8_t, Sums>;

constexpr int64_t lanes = hn::MaxLanes(Sums());

HWY_INLINE void addProduct(const uint8_t* from, hn::Vec<Sums> weight, hn::Vec<Sums>& sum) {
  sum = hn::Add(sum, hn::Mul(hn::PromoteTo(Sums(), hn::LoadU(Bytes(), from)), weight));
}

HWY_INLINE void store(hn::Vec<Sums> sum, int fractionBits, uint8_t* to) {
  hn::StoreU(hn::DemoteTo(Bytes(), hn::ShiftRightSame(sum, fractionBits)), Bytes(), to);
}

void blendBytes(const uint8_t* rows, int64_t bytes, const Weights& weights, uint8_t* to) {
  const auto [values, fractionBits] = weights;
  for (int64_t x = 0; x < bytes; x += 4 * lanes) {
    auto first = hn::Set(Sums(), 1 << (fractionBits - 1));
    auto second = first;
    auto third = first;
    auto fourth = first;
    for (int64_t at = x; const int32_t scalar : values) {
      const auto weight = hn::Set(Sums(), scalar);
      addProduct(rows + at, weight, first);
      addProduct(rows + at + lanes, weight, second);
      addProduct(rows + at + 2 * lanes, weight, third);
      addProduct(rows + at + 3 * lanes, weight, fourth);
      at += bytes;
    }
    store(first, fractionBits, to + x);
    store(second, fractionBits, to + x + lanes);
    store(third, fractionBits, to + x + 2 * lanes);
    store(fourth, fractionBits, to + x + 3 * lanes);
  }
}

}  // namespace
}  // namespace tenon::visual::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::visual {

HWY_EXPORT(blendBytes);

void blendRows(const Pixel* rows, int64_t width, const Weights& weights, Pixel* to) {
  const auto* from = reinterpret_cast<const uint8_t*>(rows);
  HWY_DYNAMIC_DISPATCH(blendBytes)(from, width * int64_t{sizeof(Pixel)}, weights, reinterpret_cast<uint8_t*>(to));
}

void transpose(const Pixel* from, int64_t fromStride, ImageSize size, Pixel* to, int64_t toStride) {
  // Squares of one cache line a side.
  constexpr int64_t side = Bitmap::block;
  for (int64_t top = 0; top < size.height; top += side) {
    for (int64_t left = 0; left < size.width; left += side) {
      const int64_t columns = std::min(side, size.width - left);
      for (int64_t y = top; y < std::min(top + side, size.height); ++y) {
#pragma GCC unroll 16
        for (int64_t x = left; x < left + columns; ++x) to[x * toStride + y] = from[y * fromStride + x];
      }
    }
  }
}

}  // namespace tenon::visual
#endif
