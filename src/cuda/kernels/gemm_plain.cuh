// A matrix product without tensor cores, for any element type and any GPU.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

/// 256 threads compute a tile of 64 by 64, each of them 4 by 4.
template <typename Config, typename Program, typename Arguments>
TENON_INLINE void plainGemm(const Arguments& arguments) {
  using Sum = typename Computed<typename Config::Element>::Type;
  constexpr int side = 64;
  constexpr int step = 16;
  __shared__ Pack<Sum, 4> tiles[2][step][side / 4 + 1];
  releaseSuccessor();
  awaitPredecessor();

  const int rows = Config::rows(arguments);
  const int columns = Config::columns(arguments);
  const int depth = Config::depth(arguments);
  const int columnTiles = ceilDiv(columns, side);
  const int rowTiles = ceilDiv(rows, side);
  const int firstColumn = blockIdx.x % columnTiles * side;
  const int firstRow = blockIdx.x / columnTiles % rowTiles * side;
  const int batch = blockIdx.x / columnTiles / rowTiles;
  const int x = threadIdx.x % 16;
  const int y = threadIdx.x / 16;

  Sum sums[4][4] = {};
  for (int start = 0; start < depth; start += step) {
    Pack<Sum, 4> left;
    Pack<Sum, 4> right;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const int row = firstRow + y * 4 + k;
      const int column = firstColumn + y * 4 + k;
      const bool inside = start + x < depth;
      left.at[k] = inside && row < rows ? convert<Sum>(*Config::left(arguments, {batch, row, start + x})) : Sum{};
      right.at[k] =
          inside && column < columns ? convert<Sum>(*Config::right(arguments, {batch, column, start + x})) : Sum{};
    }
    __syncthreads();
    tiles[0][x][y] = left;
    tiles[1][x][y] = right;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < step; ++k) {
      left = tiles[0][k][y];
      right = tiles[1][k][x];
#pragma unroll
      for (int cell = 0; cell < 16; ++cell) sums[cell / 4][cell % 4] += left.at[cell / 4] * right.at[cell % 4];
    }
  }
#pragma unroll
  for (int cell = 0; cell < 16; cell += Program::width) {
    const Position<3> at{batch, firstRow + y * 4 + cell / 4, firstColumn + x * 4 + cell % 4};
    if (at.index[1] < rows && at.index[2] < columns) finishAt<Program>(arguments, at, &sums[cell / 4][cell % 4]);
  }
}

}  // namespace tenon
