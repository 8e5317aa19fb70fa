// Which keys a query attends to.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

struct KeyRange {
  int begin;
  int end;
};

/// Neither end falls as the query rises, so a tile of queries spans from its first one's begin to its last one's end.
/// Whatever the segment offsets hold, the range lies within the keys.
template <typename Config, typename Arguments>
TENON_INLINE KeyRange keysOf(const Arguments& arguments, int query) {
  const int keys = Config::keys(arguments);
  KeyRange range{0, keys};
  if constexpr (Config::segmented) {
    const int count = Config::offsetCount(arguments);
    if (count == 0) return {0, 0};
    int reached = 0;
    for (int step = 1 << (31 - __clz(count)); step > 0; step /= 2) {
      if (reached + step <= count && *Config::offset(arguments, {reached + step - 1}) <= query) reached += step;
    }
    range.begin = min(max(*Config::offset(arguments, {max(reached - 1, 0)}), 0), keys);
    range.end = min(max(*Config::offset(arguments, {min(reached, count - 1)}), 0), keys);
  }
  if constexpr (Config::causal) range.end = min(range.end, query + 1);
  return range;
}

/// What the weighted sum of values is multiplied by, given the sum of the weights.
template <typename Config>
TENON_INLINE float normalizer(float total, const KeyRange& keys) {
  const bool empty = Config::zeroMaskedRows || keys.end <= keys.begin;
  return total == 0 && empty ? 0 : __fdividef(1, total);
}

TENON_INLINE float minusInfinity() { return floatOf(0xFF800000U); }

}  // namespace tenon
