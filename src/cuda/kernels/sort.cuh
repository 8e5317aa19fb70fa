// A stable merge sort of positions, a block for each row. In a pass, each element finds its own place: it counts, by
// bisection, the elements of the neighbouring run that go before it.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void sort(const Arguments& arguments) {
  releaseSuccessor();
  awaitPredecessor();
  const int row = blockIdx.x;
  const unsigned length = Config::length(arguments);
  const auto* keys = Config::keys(arguments, {row, 0});
  // The passes go back and forth, and the last must end in the result.
  const bool isOdd = length > 1 && (32 - __clz(length - 1)) % 2 == 1;
  int64_t* from = isOdd ? Config::spare(arguments, {row, 0}) : Config::result(arguments, {row, 0});
  int64_t* to = isOdd ? Config::result(arguments, {row, 0}) : Config::spare(arguments, {row, 0});
  for (unsigned place = threadIdx.x; place < length; place += Config::threads) from[place] = place;
  for (unsigned run = 1; run < length; run *= 2) {
    __syncthreads();
    for (unsigned place = threadIdx.x; place < length; place += Config::threads) {
      const int64_t position = from[place];
      const auto key = keys[position];
      const bool isLater = place & run;
      const unsigned first = min((place & ~(run - 1)) ^ run, length);
      unsigned low = first;
      unsigned high = min(first + run, length);
      while (low < high) {
        const unsigned middle = (low + high) / 2;
        const auto other = keys[from[middle]];
        const bool isSmaller = scalar::sortsBefore(other, key);
        const bool isLarger = scalar::sortsBefore(key, other);
        // Of equal keys, that of the earlier run goes first.
        if (isSmaller == isLarger ? isLater : isSmaller != Config::descending) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      to[(place & ~run) + low - first] = position;
    }
    int64_t* const merged = to;
    to = from;
    from = merged;
  }
}

}  // namespace tenon
