// The geometry of a convolution: which input elements each output position reads.
#pragma once

#include <array>

#include "cpu/kernel.h"
#include "cpu/loops.h"

namespace tenon::cpu {

/// Output positions are numbered through the whole batch.
class Windows {
 public:
  static constexpr size_t maxRank = 3;

  /// Positions that follow each other along the last axis, and whose windows lose the same taps to the padding.
  struct Run {
    int64_t positions;
    /// The input offset of the first window's corner, which may lie in the padding, and the step to the next one's.
    int64_t origin;
    int64_t step;
    std::span<Tap> taps;
  };

  /// A tap is `channels` long.
  Windows(const plan::Step& step, const sym::Bindings& sizes, int64_t channels);

  int64_t tapCount() const { return axes_[0].kernel * axes_[1].kernel * axes_[2].kernel; }

  /// If each window is one element and they are evenly spaced, the distance between them.
  std::optional<int64_t> evenStep() const;

  /// The run that starts at `position`, at most `limit` long. `taps` has room for tapCount().
  Run runAt(int64_t position, int64_t limit, Tap* taps) const;

  /// Copies the windows of `count` positions into the rows of a dense matrix.
  void gather(float* matrix, const float* input, int64_t position, int64_t count, Tap* taps) const;

 private:
  struct Axis {
    int64_t inputs = 1;
    int64_t outputs = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padding = 0;
    int64_t memoryStride = 0;
  };

  /// Led by axes of size one where the convolution has fewer.
  std::array<Axis, maxRank> axes_;
  int64_t batch_;
  int64_t batchStride_;
  int64_t channels_;
};

}  // namespace tenon::cpu
