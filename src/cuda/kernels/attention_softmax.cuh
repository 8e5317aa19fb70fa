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
      rows_[half] = {keysOf<Config>(arguments, queryOf(arguments, half)), minusInfinity(), 0, 0};
  }

  template <typename Arguments>
  TENON_INLINE int queryOf(const Arguments& arguments, int half) const {
    return min(query_ + 8 * half, Config::queries(arguments) - 1);
  }

  /// Apart from weigh(), so that the loads can be in flight while the scores are computed.
  template <typename Arguments, int count>
  TENON_INLINE void loadBias(const Arguments& arguments, int firstKey, float (&bias)[count]) const {
    if constexpr (Config::biased) {
#pragma unroll
      for (int k = 0; k < count; ++k) {
        const int key = min(firstKey + columnOf(k), Config::keys(arguments) - 1);
        bias[k] = *Config::bias(arguments, {batch_, head_, queryOf(arguments, k / 2 % 2), key});
      }
    }
  }

  /// Turns a tile's scores into weights that are at most 1.
  template <int count>
  TENON_INLINE void weigh(int firstKey, float (&scores)[count], const float (&bias)[count]) {
    constexpr float log2e = 1.442695041F;
    // A bias may be the lowest float, which overflows if it is scaled before the largest score is subtracted.
    constexpr float factor = Config::biased ? 1 : Config::scale * log2e;

#pragma unroll
    for (int k = 0; k < count && Config::biased; ++k) scores[k] = scores[k] * Config::scale + bias[k];
    mask(firstKey, scores);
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
      row.fade = weightOf(row.largest);
      row.largest = peak;
      row.total *= row.fade;
#pragma unroll
      for (int k = half * 2; k < count; k += 4) {
        scores[k] = weightOf(scores[k]);
        scores[k + 1] = weightOf(scores[k + 1]);
        row.total += scores[k] + scores[k + 1];
      }
    }
  }

  /// Brings the sums of earlier tiles to the scale of the latest weights.
  template <int count>
  TENON_INLINE void fade(float (&sums)[count]) const {
#pragma unroll
    for (int k = 0; k < count; ++k) sums[k] *= rows_[k / 2 % 2].fade;
  }

  /// Runs an epilogue of width 8 on the normalized sums. A row's blocks of 8 columns are spread over four lanes, which
  /// trade until each has one whole block of every four: stores cost by the sector, however little of it they fill.
  template <typename Program, typename Arguments, int count>
  TENON_INLINE void finish(const Arguments& arguments, const float (&sums)[count]) const {
    constexpr int rowBlocks = count / 4;
    float factors[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = rows_[half].total;
      total += __shfl_xor_sync(wholeWarp, total, 1);
      total += __shfl_xor_sync(wholeWarp, total, 2);
      factors[half] = normalizer<Config>(total, rows_[half].keys);
    }
#pragma unroll
    for (int first = 0; first < 2 * rowBlocks; first += 4) {
      float values[8];
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        const int block = min(first + k / 2, 2 * rowBlocks - 1);
        values[k] = sums[block % rowBlocks * 4 + block / rowBlocks * 2 + k % 2] * factors[block / rowBlocks];
      }
      transposePairs(values);
      const int block = first + threadIdx.x % 4;
      const int half = block / rowBlocks;
      const bool inside = half < 2 && query_ + 8 * half < Config::queries(arguments);
      finishAt<Program>(arguments, Position<4>{batch_, queryOf(arguments, half), head_, block % rowBlocks * 8}, values,
                        inside);
    }
  }

 private:
  /// The total is of this thread's columns only.
  struct Row {
    KeyRange keys;
    float largest;
    float total;
    /// What earlier sums must be multiplied by, now that `largest` has risen.
    float fade;
  };

  TENON_INLINE static int columnOf(int k) { return threadIdx.x % 4 * 2 + k / 4 * 8 + k % 2; }

  template <int count>
  TENON_INLINE void mask(int firstKey, float (&scores)[count]) const {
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
