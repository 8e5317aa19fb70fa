// The running softmax of attention, on scores in the layout that tensor cores leave them in.
#pragma once

#include "cuda/kernels/attention_keys.cuh"

namespace tenon {

/// For the two queries of a thread, which are 8 apart. Of every 8 columns of the scores and the sums, it has two
/// neighbours for the first query and then the same two for the second.
template <typename Config>
class RunningSoftmax {
 public:
  /// Queries past the end repeat the last one.
  template <typename Arguments>
  TENON_INLINE void start(const Arguments& arguments, int batch, int head, int query) {
    batch_ = batch;
    head_ = head;
    query_ = query;
#pragma unroll
    for (int half = 0; half < 2; ++half)
      rows_[half] = {keysOf<Config>(arguments, queryOf(arguments, half)), minusInfinity(), 0};
  }

  template <typename Arguments>
  TENON_INLINE int queryOf(const Arguments& arguments, int half) const {
    return min(query_ + 8 * half, Config::queries(arguments) - 1);
  }

  /// Turns a tile's scores into weights that are at most 1, and brings the sums so far to the same scale.
  template <typename Arguments, int count, int sumCount>
  TENON_INLINE void weigh(const Arguments& arguments, int firstKey, float (&scores)[count], float (&sums)[sumCount]) {
    constexpr float log2e = 1.442695041F;
    // A bias may be the lowest float, which overflows if it is scaled before the largest score is subtracted.
    constexpr float factor = Config::biased ? 1 : Config::scale * log2e;
    mask(arguments, firstKey, scores);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Row& row = rows_[half];
      float peak = row.largest;
#pragma unroll
      for (int k = half * 2; k < count; k += 4) peak = fmaxf(peak, fmaxf(scores[k], scores[k + 1]));
      peak = fmaxf(peak, __shfl_xor_sync(wholeWarp, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(wholeWarp, peak, 2));
      const float base = peak == minusInfinity() ? 0 : peak * factor;
      const auto weightOf = [&](float score) {
        return approximate::exp2((score * factor - base) * (Config::biased ? log2e : 1));
      };
      const float fade = weightOf(row.largest);
      row.largest = peak;
      row.total *= fade;
#pragma unroll
      for (int k = half * 2; k < count; k += 4) {
        scores[k] = weightOf(scores[k]);
        scores[k + 1] = weightOf(scores[k + 1]);
        row.total += scores[k] + scores[k + 1];
      }
#pragma unroll
      for (int k = half * 2; k < sumCount; k += 4) sums[k] *= fade, sums[k + 1] *= fade;
    }
  }

  /// Runs an epilogue of width 2 on the normalized sums.
  template <typename Program, typename Arguments, int sumCount>
  TENON_INLINE void finish(const Arguments& arguments, const float (&sums)[sumCount]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = rows_[half].total;
      total += __shfl_xor_sync(wholeWarp, total, 1);
      total += __shfl_xor_sync(wholeWarp, total, 2);
      const float factor = normalizer<Config>(total, rows_[half].keys);
      if (query_ + 8 * half >= Config::queries(arguments)) continue;
#pragma unroll
      for (int k = half * 2; k < sumCount; k += 4) {
        const float pair[2] = {sums[k] * factor, sums[k + 1] * factor};
        finishAt<Program>(arguments, Position<4>{batch_, query_ + 8 * half, head_, columnOf(k)}, pair);
      }
    }
  }

 private:
  /// The total is of this thread's columns only.
  struct Row {
    KeyRange keys;
    float largest;
    float total;
  };

  TENON_INLINE static int columnOf(int k) { return threadIdx.x % 4 * 2 + k / 4 * 8 + k % 2; }

  template <typename Arguments, int count>
  TENON_INLINE void mask(const Arguments& arguments, int firstKey, float (&scores)[count]) const {
    if constexpr (Config::biased) {
#pragma unroll
      for (int k = 0; k < count; ++k) {
        const int key = min(firstKey + columnOf(k), Config::keys(arguments) - 1);
        scores[k] =
            scores[k] * Config::scale + *Config::bias(arguments, {batch_, head_, queryOf(arguments, k / 2 % 2), key});
      }
    }
    if (firstKey >= rows_[1].keys.begin && firstKey + 2 * count <= rows_[0].keys.end) return;
#pragma unroll
    for (int k = 0; k < count; ++k) {
      const KeyRange& keys = rows_[k / 2 % 2].keys;
      const int key = firstKey + columnOf(k);
      if ((Config::segmented && key < keys.begin) || key >= keys.end) scores[k] = minusInfinity();
    }
  }

  int batch_;
  int head_;
  int query_;
  Row rows_[2];
};

}  // namespace tenon
