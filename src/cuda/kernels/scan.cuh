// Running totals along the middle of three axes. A team, which is one thread or one warp, walks along each line.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void scan(const Arguments& arguments) {
  using Element = typename Config::Element;
  releaseSuccessor();
  awaitPredecessor();
  const int line = blockIdx.x * (Config::threads / Config::team) + threadIdx.x / Config::team;
  if (line >= Config::lines(arguments)) return;
  const int outer = line / Config::inner(arguments);
  const int inner = line % Config::inner(arguments);
  const int lane = threadIdx.x % Config::team;
  const int length = Config::length(arguments);
  Element before = 0;
  for (int start = 0; start < length; start += Config::team) {
    // What a lane past the end holds reaches only later lanes.
    const int position = min(start + lane, length - 1);
    Element total = *Config::input(arguments, {outer, position, inner});
#pragma unroll
    for (int distance = 1; distance < Config::team; distance *= 2) {
      const Element earlier = __shfl_up_sync(wholeWarp, total, distance);
      if (lane >= distance) total = Config::combine(earlier, total);
    }
    if (start > 0) total = Config::combine(before, total);
    if (start + lane < length) *Config::result(arguments, {outer, position, inner}) = total;
    before = Config::team == 1 ? total : __shfl_sync(wholeWarp, total, Config::team - 1);
  }
}

}  // namespace tenon
