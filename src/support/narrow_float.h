// The two 16-bit floating-point types. Include-free, because NVRTC compiles it too.
#pragma once

namespace tenon {

#ifdef __CUDACC_RTC__
inline unsigned bitsOf(float value) { return __float_as_uint(value); }
inline float floatOf(unsigned bits) { return __uint_as_float(bits); }
#else
inline unsigned bitsOf(float value) { return __builtin_bit_cast(unsigned, value); }
inline float floatOf(unsigned bits) { return __builtin_bit_cast(float, bits); }
#endif

/// IEEE binary16. Conversion rounds to nearest, ties to even, and overflows to infinity.
struct Float16 {
  Float16() = default;

#ifdef __CUDACC_RTC__
  explicit Float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }

  explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#else
  explicit Float16(float value) {
    const unsigned magnitude = bitsOf(value) & 0x7FFFFFFFU;
    // Below 2^-14 the spacing is 2^-24, which is that of floats near one half: adding it makes the hardware round.
    const unsigned subnormal = bitsOf(floatOf(magnitude) + 0.5F) - bitsOf(0.5F);
    const unsigned normal = (magnitude - (112U << 23) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
    const unsigned finite = magnitude < (113U << 23) ? subnormal : normal;
    const unsigned special = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    bits = static_cast<unsigned short>((bitsOf(value) >> 16 & 0x8000U) | (magnitude < (143U << 23) ? finite : special));
  }

  explicit operator float() const {
    const unsigned magnitude = bits & 0x7FFFU;
    const unsigned subnormal = bitsOf(static_cast<float>(magnitude) * 0x1p-24F);
    const unsigned normal = (magnitude << 13) + (magnitude >= 0x7C00U ? 224U << 23 : 112U << 23);
    return floatOf((bits & 0x8000U) << 16 | (magnitude < 0x400U ? subnormal : normal));
  }
#endif

  unsigned short bits;
};

/// The upper half of a float. Conversion rounds to nearest, ties to even.
struct BFloat16 {
  BFloat16() = default;

#ifdef __CUDACC_RTC__
  explicit BFloat16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
#else
  explicit BFloat16(float value) {
    const unsigned wide = bitsOf(value);
    const bool isNan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    bits = static_cast<unsigned short>(isNan ? wide >> 16 | 0x40U : (wide + 0x7FFFU + (wide >> 16 & 1U)) >> 16);
  }
#endif

  explicit operator float() const { return floatOf(static_cast<unsigned>(bits) << 16); }

  unsigned short bits;
};

/// The type in which arithmetic on stored elements of type T is done.
template <typename T>
struct Computed {
  using Type = T;
};
template <>
struct Computed<Float16> {
  using Type = float;
};
template <>
struct Computed<BFloat16> {
  using Type = float;
};

/// ONNX's Cast between any two element types.
template <typename To, typename From>
To convert(From value) {
  using Wide = typename Computed<To>::Type;
  return static_cast<To>(static_cast<Wide>(static_cast<typename Computed<From>::Type>(value)));
}

}  // namespace tenon
