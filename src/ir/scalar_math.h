// What each scalar operation computes. Include-free, because NVRTC compiles it too; the host includes <math.h> first.
//
// T is float, double, bool or an integer type: 16-bit floats are computed as float. Integers wrap around, and no
// operation traps.
#pragma once

namespace tenon::scalar {

template <typename T>
inline constexpr bool isReal = false;
template <>
inline constexpr bool isReal<float> = true;
template <>
inline constexpr bool isReal<double> = true;

template <typename T>
inline constexpr bool isSigned = static_cast<T>(-1) < static_cast<T>(0);

/// A type in which arithmetic on T can't overflow in the sense of C++.
template <typename T, bool real = isReal<T>, bool wide = sizeof(T) == 8>
struct Wrapping {
  using Type = T;
};
template <typename T>
struct Wrapping<T, false, false> {
  using Type = unsigned;
};
template <typename T>
struct Wrapping<T, false, true> {
  using Type = unsigned long long;
};

template <typename T>
auto wrapping(T x) {
  return static_cast<typename Wrapping<T>::Type>(x);
}

template <typename T>
T add(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}
template <typename T>
T sub(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}
template <typename T>
T mul(T a, T b) {
  const auto product = wrapping(a) * wrapping(b);
  return static_cast<T>(product);
}
template <typename T>
T neg(T x) {
  return static_cast<T>(-wrapping(x));
}

/// Integers round toward zero, and give zero for a zero divisor.
template <typename T>
T div(T a, T b) {
  if constexpr (!isReal<T>) {
    if (b == 0) return 0;
    if (isSigned<T> && b == static_cast<T>(-1)) return neg(a);
  }
  return static_cast<T>(a / b);
}

/// The remainder with the sign of the dividend.
template <typename T>
T rem(T a, T b) {
  if constexpr (isReal<T>) {
    return ::fmod(a, b);
  } else {
    return b == 0 ? b : sub(a, mul(div(a, b), b));
  }
}

/// The remainder with the sign of the divisor.
template <typename T>
T mod(T a, T b) {
  const T remainder = rem(a, b);
  if constexpr (isSigned<T>) {
    if (remainder != 0 && (remainder < 0) != (b < 0)) return add(remainder, b);
  }
  return remainder;
}

template <typename T>
T pow(T base, T exponent) {
  if constexpr (isReal<T>) {
    return ::pow(base, exponent);
  } else {
    T result = 1;
    if constexpr (isSigned<T>) {
      if (exponent < 0 && base != 1 && base != -1) return 0;
    }
    for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
      if (bits & 1U) result = mul(result, base);
    }
    return result;
  }
}

template <typename T>
bool isNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// Both give NaN if either operand is NaN.
template <typename T>
T min(T a, T b) {
  return a < b || isNan(a) ? a : b;
}
template <typename T>
T max(T a, T b) {
  return a > b || isNan(a) ? a : b;
}

template <typename T>
T abs(T x) {
  if constexpr (isReal<T>) {
    return ::fabs(x);
  } else if constexpr (isSigned<T>) {
    return x < 0 ? neg(x) : x;
  } else {
    return x;
  }
}

template <typename T>
bool equal(T a, T b) {
  return a == b;
}
template <typename T>
bool less(T a, T b) {
  return a < b;
}
template <typename T>
bool lessEqual(T a, T b) {
  return a <= b;
}
template <typename T>
T select(bool condition, T a, T b) {
  return condition ? a : b;
}

template <typename T>
T bitAnd(T a, T b) {
  return static_cast<T>(a & b);
}
template <typename T>
T bitOr(T a, T b) {
  return static_cast<T>(a | b);
}
template <typename T>
T bitXor(T a, T b) {
  return static_cast<T>(a ^ b);
}
template <typename T>
T shiftLeft(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << wrapping(b)) : T{};
}
template <typename T>
T shiftRight(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(a >> wrapping(b)) : T{};
}

template <typename T>
T floor(T x) {
  return ::floor(x);
}
template <typename T>
T ceil(T x) {
  return ::ceil(x);
}
/// Ties go to the even neighbour.
template <typename T>
T round(T x) {
  return ::rint(x);
}
template <typename T>
T sqrt(T x) {
  return ::sqrt(x);
}
template <typename T>
T exp(T x) {
  return ::exp(x);
}
template <typename T>
T expm1(T x) {
  return ::expm1(x);
}
template <typename T>
T log(T x) {
  return ::log(x);
}
template <typename T>
T log1p(T x) {
  return ::log1p(x);
}
template <typename T>
T erf(T x) {
  return ::erf(x);
}
template <typename T>
T sigmoid(T x) {
  return 1 / (1 + ::exp(-x));
}
template <typename T>
T sin(T x) {
  return ::sin(x);
}
template <typename T>
T cos(T x) {
  return ::cos(x);
}
template <typename T>
T tan(T x) {
  return ::tan(x);
}
template <typename T>
T asin(T x) {
  return ::asin(x);
}
template <typename T>
T acos(T x) {
  return ::acos(x);
}
template <typename T>
T atan(T x) {
  return ::atan(x);
}
template <typename T>
T sinh(T x) {
  return ::sinh(x);
}
template <typename T>
T cosh(T x) {
  return ::cosh(x);
}
template <typename T>
T tanh(T x) {
  return ::tanh(x);
}
template <typename T>
T asinh(T x) {
  return ::asinh(x);
}
template <typename T>
T acosh(T x) {
  return ::acosh(x);
}
template <typename T>
T atanh(T x) {
  return ::atanh(x);
}

/// log(exp(a) + exp(b)).
template <typename T>
T logAddExp(T a, T b) {
  const T larger = max(a, b);
  return larger + log1p(a == b ? static_cast<T>(1) : exp(min(a, b) - larger));
}

/// The order of a sort, in which NaN is the largest value.
template <typename T>
bool sortsBefore(T a, T b) {
  return a < b || (isNan(b) && !isNan(a));
}

}  // namespace tenon::scalar
