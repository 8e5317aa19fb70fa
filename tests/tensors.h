// Seeded tensors, and assertions that compare two.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tenon/tensor.h"

namespace tenon::test {

/// FP32 values between -scale and scale.
inline Tensor noise(Shape shape, unsigned seed, float scale = 1) {
  Tensor tensor(DataType::Float32, std::move(shape));
  std::mt19937 random(seed);
  for (float& value : tensor.mutableValues<float>()) value = std::uniform_real_distribution(-scale, scale)(random);
  return tensor;
}

/// Equal types and shapes, and no element further from the expected one than `tolerance`.
inline testing::AssertionResult isClose(const Tensor& actual, const Tensor& expected, double tolerance = 1e-4) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << nameOf(actual.type()) << testing::PrintToString(actual.shape()) << " is not "
                                       << nameOf(expected.type()) << testing::PrintToString(expected.shape());
  }
  const Tensor got = actual.converted(DataType::Float64);
  const Tensor wanted = expected.converted(DataType::Float64);
  for (size_t k = 0; const double value : got.values<double>()) {
    const double other = wanted.values<double>()[k];
    if (!(std::abs(value - other) <= tolerance))
      return testing::AssertionFailure() << "element " << k << " is " << value << ", not " << other;
    ++k;
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult isEqual(const Tensor& actual, const Tensor& expected) {
  return isClose(actual, expected, 0);
}

}  // namespace tenon::test
