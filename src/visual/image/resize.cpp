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

/// Leaves room in 32 bits for a byte, a sign and a filter's overshoot.
constexpr int mostFractionBits = 22;

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

/// One axis of a resizing.
struct Axis {
  double kernel(double x) const {
    if (filter == Filter::Lanczos) return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
    return filter == Filter::Bicubic ? cubic(x, -0.5) : std::max(1 - std::abs(x), 0.0);
  }

  /// Gives the weights of a resized pixel, and returns the first source pixel that they apply to.
  int64_t weigh(int64_t position, std::vector<double>& weights) const {
    weights.assign(1, 1);
    if (from == to) return position;
    const double scale = static_cast<double>(from) / static_cast<double>(to);
    const double stretch = std::max(scale, 1.0);
    const double reach = stretch * (filter == Filter::Lanczos ? 3 : filter == Filter::Bicubic ? 2 : 1);
    const double centre = (static_cast<double>(position) + 0.5) * scale;
    const auto edge = [&](double at) { return std::clamp<int64_t>(std::floor(at + 0.5), 0, from); };
    const int64_t start = edge(centre - reach);
    weights.resize(edge(centre + reach) - start);
    for (auto source = static_cast<double>(start); double& weight : weights) {
      weight = kernel((source++ - centre + 0.5) * (1 / stretch));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= sum;
    return start;
  }

  /// Torchvision takes as many as let the largest weight fit in 16 bits.
  int fractionBits(ResizeLike library) const {
    if (library == ResizeLike::Pillow) return mostFractionBits;
    // A sliver that is enlarged before it is cropped can be millions of pixels long, but its weights repeat.
    constexpr int64_t enough = 1 << 16;
    double largest = 0;
    std::vector<double> weights;
    for (int64_t position = 0; position < std::min(to, enough); ++position) {
      weigh(position, weights);
      largest = std::max(largest, std::ranges::max(weights));
    }
    int bits = mostFractionBits;
    while (std::lround(std::ldexp(largest, bits)) > INT16_MAX) --bits;
    return bits;
  }

  int64_t from;
  int64_t to;
  Filter filter;
};

/// The source pixels that make each of some resized pixels, and their weights in fixed point.
class Taps {
 public:
  Taps(const Axis& axis, ResizeLike library, int64_t first, int64_t count) : fractionBits_(axis.fractionBits(library)) {
    std::vector<double> exact;
    for (int64_t position = first; position < first + count; ++position) {
      starts_.push_back(axis.weigh(position, exact));
      for (const double weight : exact) weights_.push_back(std::lround(weight * (1 << fractionBits_)));
      offsets_.push_back(weights_.size());
    }
  }

  int64_t start(int64_t index) const { return starts_[index]; }
  Weights weights(int64_t index) const {
    return {{weights_.data() + offsets_[index], weights_.data() + offsets_[index + 1]}, fractionBits_};
  }

  /// The range of source pixels that any tap reads.
  int64_t first() const { return starts_.front(); }
  int64_t end() const { return starts_.back() + std::ssize(weights(std::ssize(starts_) - 1).values); }

 private:
  int fractionBits_;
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
  const Taps across({from.size().width, size.width, filter}, library_, corner.x, extent.width);
  const Taps down({from.size().height, size.height, filter}, library_, corner.y, extent.height);
  narrowed_.reshape({extent.width, down.end() - down.first()});
  resizeAcross(from, down.first(), across, columns_, narrowed_);
  to.reshape(extent);
  for (int64_t y = 0; y < extent.height; ++y) {
    blendRows(narrowed_.row(down.start(y) - down.first()), to.stride(), down.weights(y), to.row(y));
  }
}

}  // namespace tenon::visual
