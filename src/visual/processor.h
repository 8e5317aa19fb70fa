// The settings that all of transformers' image processors share, and the scaling of bytes that they ask for.
#pragma once

#include <vector>

#include "tenon/tensor.h"
#include "visual/image/resize.h"
#include "visual/settings.h"

namespace tenon::visual {

struct Statistics {
  std::array<double, 3> mean;
  std::array<double, 3> deviation;
};

inline constexpr Statistics clipStatistics{{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};
inline constexpr Statistics imageNetStatistics{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
inline constexpr Statistics halfStatistics{{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};

Filter filterOf(const Settings& processor, Filter fallback);

/// Turns pixels into an engine's input, by a table of each byte's value in each channel.
class Normalizer {
 public:
  /// With one channel, colours become grey.
  Normalizer(const Settings& processor, const Statistics& fallback, DataType type, int64_t channels = 3);

  float operator()(size_t channel, float byte) const { return (byte * factor_ - mean_[channel]) / deviation_[channel]; }

  /// Writes `size` pixels at `corner` as [channel, copy, y, x], and returns the end of what it wrote.
  std::byte* write(const Bitmap& from, Point corner, ImageSize size, std::byte* to, int64_t copies = 1) const;

 private:
  template <typename Element>
  void writePlanes(const Bitmap& from, Point corner, ImageSize size, Element* to, int64_t planeStride) const;

  int64_t channels_;
  float factor_;
  std::array<float, 3> mean_{0, 0, 0};
  std::array<float, 3> deviation_{1, 1, 1};
  Tensor table_;
};

}  // namespace tenon::visual
