// Transcendental functions on vectors of floats. The polynomials are minimax fits.
//
// Highway includes this file once for each instruction set, which the guard must allow.
#if defined(TENON_CPU_VECTOR_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_VECTOR_MATH
#undef TENON_CPU_VECTOR_MATH
#else
#define TENON_CPU_VECTOR_MATH
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "cpu/loops.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, widestVector>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr float log2OfE = 1.44269504F;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }

/// The coefficients start with that of the highest power.
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  Vector sum = splat(first);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// For exponents of normal floats.
HWY_INLINE Vector powerOfTwo(hn::Vec<Integers> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Integers(), 127))));
}

/// 2^x for x from -126 to 127, where it is a normal float, and for NaN.
HWY_INLINE Vector exp2(Vector x) {
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves that plus the exponent's bias in the lowest bits.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector rounded = hn::Add(x, rounder);
  const Vector fraction = polynomial(hn::Sub(x, hn::Sub(rounded, rounder)), 0.00132647273F, 0.00967151299F,
                                     0.0555073358F, 0.240222424F, 0.693147004F, 1.0F);
  return hn::Mul(fraction, hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Integers(), rounded))));
}

/// The smaller of x and the limit, or NaN if x is, which hn::Min does not promise.
HWY_INLINE Vector atMost(Vector x, float limit) { return hn::IfThenElse(hn::Gt(x, splat(limit)), splat(limit), x); }

HWY_INLINE Vector exp(Vector x) {
  // Lanes that give zero stay out of the arithmetic, because underflow is very slow on some processors.
  const auto vanishes = hn::Lt(x, splat(-104.0F));
  x = hn::IfThenZeroElse(vanishes, atMost(x, 89.0F));
  const auto exponent = hn::NearestInt(hn::Mul(x, splat(log2OfE)));
  const Vector whole = hn::ConvertTo(Floats(), exponent);
  // ln 2 in two parts, the first so short that its product is exact.
  const Vector rest = hn::NegMulAdd(whole, splat(-2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
  const Vector fraction =
      polynomial(rest, 0.00138145592F, 0.0083687352F, 0.041668389F, 0.166665211F, 0.49999994F, 1.0F, 1.0F);
  // Scaling in two steps reaches both the subnormals and infinity.
  const auto half = hn::ShiftRight<1>(exponent);
  const Vector result = hn::Mul(hn::Mul(fraction, powerOfTwo(half)), powerOfTwo(hn::Sub(exponent, half)));
  return hn::IfThenZeroElse(vanishes, result);
}

HWY_INLINE Vector sigmoid(Vector x) { return hn::Div(splat(1.0F), hn::Add(splat(1.0F), exp(hn::Neg(x)))); }

HWY_INLINE Vector erf(Vector x) {
  const Vector size = atMost(hn::Abs(x), 4.0F);
  const Vector nearZero = hn::Mul(
      size, polynomial(hn::Mul(size, size), 0.00471992837F, -0.0267581549F, 0.112828381F, -0.376126081F, 1.12837911F));
  const Vector log2OfComplement = polynomial(size, 0.000321737753F, -0.00474934978F, 0.0334013849F, -0.152514845F,
                                             -0.916543961F, -1.62838173F, 5.00732567e-05F);
  const Vector farOut = hn::Sub(splat(1.0F), exp2(log2OfComplement));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.5F)), nearZero, farOut), x);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = atMost(hn::Abs(x), 10.0F);
  const Vector square = hn::Mul(size, size);
  const Vector series = polynomial(square, -0.00571704516F, 0.020650588F, -0.0537434965F, 0.133314908F, -0.333332837F);
  const Vector nearZero = hn::MulAdd(hn::Mul(series, square), size, size);
  const Vector farOut =
      hn::Sub(splat(1.0F), hn::Div(splat(2.0F), hn::Add(exp2(hn::Mul(size, splat(2 * log2OfE))), splat(1.0F))));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.625F)), nearZero, farOut), x);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
