// Attention without tensor cores, for FP32 and for any GPU. It keeps a running softmax, and stores no scores.
#pragma once

#include "cuda/kernels/attention_keys.cuh"

namespace tenon {

/// Each of 4 warps takes 8 queries. A lane scores one key of each tile of 32, and sums one value column of every 32.
template <typename Config, typename Program, typename Arguments>
TENON_INLINE void plainAttention(const Arguments& arguments) {
  constexpr int warpQueries = 8;
  constexpr int tile = 32;
  constexpr int quads = (Config::depth + 3) / 4;
  constexpr int columns = (Config::valueDepth + 31) / 32;
  // The key and the value tile take turns in one buffer. Its odd pitch spreads a column over all banks.
  constexpr int pitch = (quads > columns * 8 ? quads : columns * 8) | 1;
  __shared__ Pack<float, 4> queryTile[tile][quads];
  __shared__ Pack<float, 4> buffer[tile][pitch];
  releaseSuccessor();
  awaitPredecessor();

  const int queries = Config::queries(arguments);
  const int queryTiles = ceilDiv(queries, tile);
  const int firstQuery = blockIdx.x % queryTiles * tile;
  const int head = blockIdx.x / queryTiles % Config::heads(arguments);
  const int batch = blockIdx.x / queryTiles / Config::heads(arguments);
  const int lane = threadIdx.x % 32;
  const int warpStart = threadIdx.x / 32 * warpQueries;
  const auto fill = [&](auto& target, int width, int depth, int first, int end, auto source) {
    __syncthreads();
    for (int cell = threadIdx.x; cell < tile * width; cell += Config::threads) {
      const int row = cell / width;
      const int d = cell % width;
      const bool inside = first + row < end && d < depth;
      target[row][d / 4].at[d % 4] = inside ? convert<float>(*source(arguments, {batch, first + row, head, d})) : 0;
    }
    __syncthreads();
  };
  fill(queryTile, quads * 4, Config::depth, firstQuery, queries, Config::query);

  const auto queryOf = [&](int row) { return min(firstQuery + warpStart + row, queries - 1); };
  KeyRange keys[warpQueries];
  float largest[warpQueries];
  float totals[warpQueries] = {};
  float sums[warpQueries][columns] = {};
#pragma unroll
  for (int row = 0; row < warpQueries; ++row) {
    keys[row] = keysOf<Config>(arguments, queryOf(row));
    largest[row] = minusInfinity();
  }
  const int end = keysOf<Config>(arguments, min(firstQuery + tile, queries) - 1).end;
  for (int first = keysOf<Config>(arguments, firstQuery).begin; first < end; first += tile) {
    fill(buffer, quads * 4, Config::depth, first, end, Config::key);
    float weights[warpQueries] = {};
#pragma unroll 2
    for (int quad = 0; quad < quads; ++quad) {
      const Pack<float, 4> key = buffer[lane][quad];
#pragma unroll
      for (int k = 0; k < warpQueries * 4; ++k)
        weights[k / 4] += queryTile[warpStart + k / 4][quad].at[k % 4] * key.at[k % 4];
    }
#pragma unroll
    for (int row = 0; row < warpQueries; ++row) {
      const int key = first + lane;
      float score = minusInfinity();
      if (key >= keys[row].begin && key < keys[row].end) {
        score = weights[row] * Config::scale;
        if constexpr (Config::biased) score += *Config::bias(arguments, {batch, head, queryOf(row), key});
      }
      float peak = fmaxf(score, largest[row]);
      for (int distance = 16; distance > 0; distance /= 2)
        peak = fmaxf(peak, __shfl_xor_sync(wholeWarp, peak, distance));
      const float base = peak == minusInfinity() ? 0 : peak;
      const float fade = expf(largest[row] - base);
      largest[row] = peak;
      weights[row] = expf(score - base);
      totals[row] = totals[row] * fade + weights[row];
#pragma unroll
      for (float& sum : sums[row]) sum *= fade;
    }
    fill(buffer, columns * 32, Config::valueDepth, first, end, Config::value);
#pragma unroll 4
    for (int key = 0; key < tile; ++key) {
#pragma unroll
      for (int row = 0; row < warpQueries; ++row) {
        const float weight = __shfl_sync(wholeWarp, weights[row], key);
#pragma unroll
        for (int column = 0; column < columns; ++column)
          sums[row][column] += weight * buffer[key][column * 8 + lane / 4].at[lane % 4];
      }
    }
  }
#pragma unroll
  for (int row = 0; row < warpQueries; ++row) {
    for (int distance = 16; distance > 0; distance /= 2)
      totals[row] += __shfl_xor_sync(wholeWarp, totals[row], distance);
#pragma unroll
    for (int column = 0; column < columns; ++column) {
      const Position<4> at{batch, firstQuery + warpStart + row, head, column * 32 + lane};
      if (at.index[1] >= queries || at.index[3] >= Config::valueDepth) continue;
      const float result = sums[row][column] * normalizer<Config>(totals[row], keys[row]);
      finishAt<Program>(arguments, at, &result);
    }
  }
}

}  // namespace tenon
