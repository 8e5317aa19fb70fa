// Counts the true elements of a mask and lists their positions, in one block of 32 warps.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void compact(const Arguments& arguments) {
  __shared__ int counts[32];
  releaseSuccessor();
  awaitPredecessor();
  const bool* mask = Config::mask(arguments, {0});
  int64_t* result = Config::result(arguments, {0});
  const unsigned length = Config::length(arguments);
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;
  int total = 0;
  for (unsigned start = 0; start < length; start += 32 * 32) {
    const unsigned position = start + threadIdx.x;
    const bool kept = position < length && mask[position];
    const unsigned votes = __ballot_sync(wholeWarp, kept);
    if (lane == 0) counts[warp] = __popc(votes);
    __syncthreads();
    const int before =
        __reduce_add_sync(wholeWarp, lane < warp ? counts[lane] : 0) + __popc(votes & ((1U << lane) - 1));
    if (kept) result[1 + total + before] = position;
    total += __reduce_add_sync(wholeWarp, counts[lane]);
    __syncthreads();
  }
  if (threadIdx.x == 0) result[0] = total;
}

}  // namespace tenon
