// Transcendental functions on vectors of floats. The polynomials are minimax fits, with errors below 5e-9.
//
// Highway includes this file once for each instruction set, which the guard must allow.
#if defined(TENON_CPU_VECTOR_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_VECTOR_MATH
#undef TENON_CPU_VECTOR_MATH
#else
#define TENON_CPU_VECTOR_MATH
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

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

/// Returns f and sets n such that exp(x) = f * 2^n, for |x| up to a few hundred.
HWY_INLINE Vector splitExp(Vector x, hn::Vec<Integers>& exponent) {
  exponent = hn::NearestInt(hn::Mul(x, splat(1.44269504F)));
  const Vector whole = hn::ConvertTo(Floats(), exponent);
  // ln 2 in two parts, the first so short that its product is exact.
  const Vector rest = hn::NegMulAdd(whole, splat(-2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
  return polynomial(rest, 0.00138145592F, 0.0083687352F, 0.041668389F, 0.166665211F, 0.49999994F, 1.0F, 1.0F);
}

/// For x from -87 to 88, where the result is a normal float, and for NaN.
HWY_INLINE Vector moderateExp(Vector x) {
  auto exponent = hn::Zero(Integers());
  const Vector fraction = splitExp(x, exponent);
  return hn::Mul(fraction, powerOfTwo(exponent));
}

/// The smaller of x and the limit, or NaN if x is, which hn::Min does not promise.
HWY_INLINE Vector atMost(Vector x, float limit) { return hn::IfThenElse(hn::Gt(x, splat(limit)), splat(limit), x); }

HWY_INLINE Vector exp(Vector x) {
  // Lanes that give zero stay out of the arithmetic, because underflow is very slow on some processors.
  const auto vanishes = hn::Lt(x, splat(-104.0F));
  auto exponent = hn::Zero(Integers());
  const Vector fraction = splitExp(hn::IfThenZeroElse(vanishes, atMost(x, 89.0F)), exponent);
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
  const Vector logOfComplement = polynomial(size, -5.7475263e-06F, 0.000276576029F, -0.00349633163F, 0.0235651694F,
                                            -0.106192842F, -0.634984195F, -1.12881863F, 5.05252137e-05F);
  const Vector farOut = hn::Sub(splat(1.0F), moderateExp(logOfComplement));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.5F)), nearZero, farOut), x);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = atMost(hn::Abs(x), 10.0F);
  const Vector square = hn::Mul(size, size);
  const Vector series = polynomial(square, -0.00571704516F, 0.020650588F, -0.0537434965F, 0.133314908F, -0.333332837F);
  const Vector nearZero = hn::MulAdd(hn::Mul(series, square), size, size);
  const Vector farOut =
      hn::Sub(splat(1.0F), hn::Div(splat(2.0F), hn::Add(moderateExp(hn::Add(size, size)), splat(1.0F))));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.625F)), nearZero, farOut), x);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
