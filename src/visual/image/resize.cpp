// Resizes in two passes, across and then down, each in fixed point and rounded to bytes.
#include "visual/image/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "visual/image/blend.h"

namespace tenon::visual {
namespace {

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

struct Kernel {
  double radius;
  double (*weight)(double distance);
};

Kernel kernelOf(Filter filter) {
  switch (filter) {
    case Filter::Lanczos: return {3, [](double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }};
    case Filter::Bicubic: return {2, [](double x) { return cubic(x, -0.5); }};
    case Filter::Bilinear: return {1, [](double x) { return std::max(1 - std::abs(x), 0.0); }};
    case Filter::Hamming:
      return {
          1, [](double x) { return std::abs(x) < 1 ? sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi)) : 0; }};
    default: return {0.5, [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; }};
  }
}

/// Along one axis, the source pixels that make each of some resized pixels, and their weights.
class Taps {
 public:
  Taps(int64_t from, int64_t to, Filter filter, int64_t first, int64_t count) {
    const double scale = static_cast<double>(from) / static_cast<double>(to);
    const double stretch = std::max(scale, 1.0);
    const Kernel kernel = kernelOf(filter);
    std::vector<double> exact;
    for (int64_t position = first; position < first + count; ++position) {
      const double centre = (static_cast<double>(position) + 0.5) * scale;
      auto start = static_cast<int64_t>(centre);
      exact.assign(1, 1);
      if (from != to && filter != Filter::Nearest) {
        const auto edge = [&](double at) { return std::clamp<int64_t>(std::floor(at + 0.5), 0, from); };
        start = edge(centre - kernel.radius * stretch);
        exact.resize(edge(centre + kernel.radius * stretch) - start);
        for (auto source = static_cast<double>(start); double& weight : exact) {
          weight = kernel.weight((source++ - centre + 0.5) * (1 / stretch));
        }
      }
      const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
      for (const double weight : exact) weights_.push_back(std::lround(weight / sum * (1 << weightBits)));
      starts_.push_back(start);
      offsets_.push_back(weights_.size());
    }
  }

  int64_t start(int64_t index) const { return starts_[index]; }
  std::span<const int32_t> weights(int64_t index) const {
    return {weights_.data() + offsets_[index], weights_.data() + offsets_[index + 1]};
  }

  /// The range of source pixels that any tap reads.
  int64_t first() const { return starts_.front(); }
  int64_t end() const { return starts_.back() + std::ssize(weights(std::ssize(starts_) - 1)); }

 private:
  std::vector<int64_t> starts_;
  std::vector<size_t> offsets_{0};
  std::vector<int32_t> weights_;
};

/// Resizes rows of `from`, from `top` on, into all those of `to`. A band of rows is turned on its side first, so that
/// the taps run across whole vectors, as they do in the pass down the image.
void resizeAcross(const Bitmap& from, int64_t top, const Taps& taps, Bitmap& columns, Bitmap& to) {
  constexpr int64_t band = Bitmap::block;
  const auto [width, height] = to.size();
  const int64_t sourceWidth = taps.end() - taps.first();
  columns.reshape({band, sourceWidth + width});
  Pixel* const sources = columns.row(0);
  Pixel* const results = columns.row(sourceWidth);
  for (int64_t y = 0; y < height; y += band) {
    const int64_t rows = std::min(band, height - y);
    transpose(from.row(top + y) + taps.first(), from.stride(), {sourceWidth, rows}, sources, band);
    for (int64_t x = 0; x < width; ++x) {
      blendRows(sources + (taps.start(x) - taps.first()) * band, band, taps.weights(x), results + x * band);
    }
    transpose(results, band, {rows, width}, to.row(y), to.stride());
  }
}

}  // namespace

double cubic(double distance, double slope) {
  const double x = std::abs(distance);
  if (x < 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0;
}

void Resizer::resize(const Bitmap& from, ImageSize size, Filter filter, Point corner, ImageSize extent, Bitmap& to) {
  const Taps across(from.size().width, size.width, filter, corner.x, extent.width);
  const Taps down(from.size().height, size.height, filter, corner.y, extent.height);
  narrowed_.reshape({extent.width, down.end() - down.first()});
  resizeAcross(from, down.first(), across, columns_, narrowed_);
  to.reshape(extent);
  for (int64_t y = 0; y < extent.height; ++y) {
    blendRows(narrowed_.row(down.start(y) - down.first()), to.stride(), down.weights(y), to.row(y));
  }
}

}  // namespace tenon::visual
