// Matrix products and convolutions with mma.sync.
//
// A block computes one tile. All its threads copy both operands into a ring in shared memory, some steps ahead of the
// products. A convolution's left operand is its windows: a row is one of them, and the depth runs over taps and
// channels. A matrix product is the case with no spatial axes.
#pragma once

#include "cuda/kernels/ampere.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
class MmaGemm {
  using Element = typename Config::Element;
  static constexpr int rowBytes = Config::rowBytes;
  static constexpr int rowChunks = rowBytes / chunkBytes;
  static constexpr int chunkDepth = chunkBytes / sizeof(Element);
  static constexpr int leftBytes = Config::tileRows * rowBytes;
  static constexpr int stageBytes = leftBytes + Config::tileColumns * rowBytes;
  /// A thread copies the same chunk of rows that are this far apart.
  static constexpr int rowsInPass = Config::threads / rowChunks;
  static constexpr int leftPasses = Config::tileRows / rowsInPass;
  static constexpr int rightPasses = Config::tileColumns / rowsInPass;

  /// A warp's part of the tile is cut into blocks of 16 by 16, and a step into slices of two chunks.
  static constexpr int rowBlocks = Config::warpRows / 16;
  static constexpr int columnBlocks = Config::warpColumns / 16;
  static constexpr int warpsAcross = Config::tileColumns / Config::warpColumns;
  static constexpr int slices = rowChunks / 2;

  /// A thread has 2 columns of every 8. The copies permute the right operand's rows within each `span`, so that they
  /// are `run` neighbours in the result, which the thread can load and store at once.
  static constexpr int run = Program::width < 2 ? 2 : Program::width;
  static constexpr int span = 4 * run;

  /// An offset in the left operand, and then a coordinate along each spatial axis. A row's and a depth's add up.
  using Place = Position<1 + Config::spatialAxes>;
  using Sums = float[rowBlocks][columnBlocks * 8];

  struct Slice {
    uint32_t left[rowBlocks][4];
    uint32_t right[columnBlocks][4];
  };

 public:
  /// Rows and columns past the edge repeat the last one. Their sums are never stored.
  TENON_INLINE explicit MmaGemm(const Arguments& arguments) : arguments_(arguments) {
    const int rowTiles = ceilDiv(Config::rows(arguments), Config::tileRows);
    const int columnTiles = ceilDiv(Config::columns(arguments), Config::tileColumns);
    const unsigned tile = blockIdx.x;
    batch_ = tile / columnTiles / rowTiles;
    firstRow_ = tile / columnTiles % rowTiles * Config::tileRows;
    firstColumn_ = tile % columnTiles * Config::tileColumns;
#pragma unroll
    for (int pass = 0; pass < leftPasses; ++pass) {
      const int row = firstRow_ + copiedRow(pass);
      rows_[pass] = Config::locateRow(arguments, {batch_, min(row, Config::rows(arguments) - 1)});
    }
#pragma unroll
    for (int pass = 0; pass < rightPasses; ++pass) {
      const int row = copiedRow(pass);
      const int column = firstColumn_ + row / span * span + row % 8 / 2 * run + row % span / 8 * 2 + row % 2;
      columns_[pass] = Config::right(arguments, {batch_, min(column, Config::columns(arguments) - 1), 0});
    }
  }

  TENON_INLINE void operator()() const {
    releaseSuccessor();
    // Weights fill the ring while the previous kernel is still running.
    if constexpr (!Config::constantRight) awaitPredecessor();
#pragma unroll
    for (int step = 0; step < Config::stages - 1; ++step) copyRight(step * stageBytes, step);
    if constexpr (Config::constantRight) awaitPredecessor();
#pragma unroll
    for (int step = 0; step < Config::stages - 1; ++step) {
      copyLeft(step * stageBytes, step);
      commitCopies();
    }
    Sums sums = {};
    multiply(sums);
    finish(sums);
  }

 private:
  /// The swizzle puts a chunk of 8 neighbouring rows in 8 different groups of banks. It repeats every 8 rows.
  TENON_INLINE static uint32_t addressOf(uint32_t row, uint32_t chunk) {
    return sharedBase() + row * rowBytes + (chunk ^ row % 8 / (8 / rowChunks)) * chunkBytes;
  }

  TENON_INLINE static int copiedRow(int pass) { return threadIdx.x / rowChunks + pass * rowsInPass; }
  TENON_INLINE static int copiedDepth(int step) { return (step * rowChunks + threadIdx.x % rowChunks) * chunkDepth; }
  TENON_INLINE static uint32_t copiedAddress(int pass) {
    return addressOf(copiedRow(0), threadIdx.x % rowChunks) + pass * rowsInPass * rowBytes;
  }
  TENON_INLINE static int warpRow() { return threadIdx.x / 32 / warpsAcross * Config::warpRows; }
  TENON_INLINE static int warpColumn() { return threadIdx.x / 32 % warpsAcross * Config::warpColumns; }

  /// How much of the chunk at a depth exists. Steps past the last one copy nothing, and so need no branch.
  TENON_INLINE int bytesAt(int depth) const {
    const int remaining = Config::wholeDepth(arguments_) - depth;
    if constexpr (Config::wholeChunks) return remaining > 0 ? chunkBytes : 0;
    return min(max(remaining, 0), chunkDepth) * sizeof(Element);
  }

  TENON_INLINE void copyLeft(uint32_t stage, int step) const {
    const Place tap = Config::locateDepth(arguments_, {copiedDepth(step)});
    const Place limits = Config::limits(arguments_, {});
#pragma unroll
    for (int pass = 0; pass < leftPasses; ++pass) {
      bool inside = true;
#pragma unroll
      for (int axis = 1; axis <= Config::spatialAxes; ++axis)
        inside &= static_cast<unsigned>(rows_[pass].index[axis] + tap.index[axis]) < limits.index[axis];
      copyChunk(stage + copiedAddress(pass), Config::left(arguments_, {}) + (rows_[pass].index[0] + tap.index[0]),
                inside ? bytesAt(copiedDepth(step)) : 0);
    }
  }

  TENON_INLINE void copyRight(uint32_t stage, int step) const {
    const int depth = copiedDepth(step);
#pragma unroll
    for (int pass = 0; pass < rightPasses; ++pass)
      copyChunk(stage + leftBytes + copiedAddress(pass), columns_[pass] + depth, bytesAt(depth));
  }

  TENON_INLINE static void load(Slice& to, uint32_t stage, int slice) {
    const LaneChunk down = LaneChunk::downFirst();
    const LaneChunk across = LaneChunk::acrossFirst();
    const uint32_t left = stage + addressOf(warpRow() + down.row, 2 * slice + down.chunk);
    const uint32_t right = stage + leftBytes + addressOf(warpColumn() + across.row, 2 * slice + across.chunk);
#pragma unroll
    for (int block = 0; block < rowBlocks; ++block) loadMatrices(to.left[block], left + block * 16 * rowBytes);
#pragma unroll
    for (int block = 0; block < columnBlocks; ++block) loadMatrices(to.right[block], right + block * 16 * rowBytes);
  }

  TENON_INLINE static void add(Sums& sums, Slice& slice) {
#pragma unroll
    for (auto& block : slice.left) roundOperand<Element>(block);
#pragma unroll
    for (auto& block : slice.right) roundOperand<Element>(block);
#pragma unroll
    for (int k = 0; k < rowBlocks * columnBlocks * 2; ++k) {
      const int eight = k / rowBlocks;
      multiplyAdd<Element>(&sums[k % rowBlocks][4 * eight], slice.left[k % rowBlocks],
                           &slice.right[eight / 2][eight % 2 * 2]);
    }
  }

  /// Each slice is loaded while the one before it is multiplied. So the barrier before a step's last products follows
  /// all reads of its stage, and the next step may overwrite that.
  TENON_INLINE void multiply(Sums& sums) const {
    const int steps = ceilDiv(Config::wholeDepth(arguments_), rowChunks * chunkDepth);
    uint32_t reading = 0;
    uint32_t writing = (Config::stages - 1) * stageBytes;
    Slice loaded[2];
    awaitCopies<Config::stages - 2>();
    load(loaded[0], reading, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int slice = 0; slice < slices; ++slice) {
        if (slice == slices - 1) {
          awaitCopies<Config::stages - 2>();
          writing = reading;
          reading = reading == (Config::stages - 1) * stageBytes ? 0 : reading + stageBytes;
        }
        load(loaded[(slice + 1) % 2], reading, (slice + 1) % slices);
        if (slice == 0) copyLeft(writing, step + Config::stages - 1);
        if (slice == slices / 2 - 1) {
          copyRight(writing, step + Config::stages - 1);
          commitCopies();
        }
        add(sums, loaded[slice % 2]);
      }
    }
    awaitCopies<0>();
  }

  /// A piece is one call of the epilogue. A group of them loads before any stores, from the nearest positions inside
  /// the result, so that the loads need no branch and are all in flight together.
  TENON_INLINE void finish(const Sums& sums) const {
    constexpr int lines = rowBlocks * 2;
    constexpr int pieces = lines * Config::warpColumns / 4 / Program::width;
    constexpr int group = Config::piecesAhead < pieces ? Config::piecesAhead : pieces;
    const int row = firstRow_ + warpRow() + threadIdx.x % 32 / 4;
    const int column = firstColumn_ + warpColumn() + threadIdx.x % 4 * run;
    // Counted among the thread's own columns.
    const auto startOf = [](int piece) { return piece / lines * Program::width; };
    const auto rowOf = [&](int piece) { return row + piece % lines * 8; };
    const auto columnOf = [&](int piece) { return column + startOf(piece) / run * span + startOf(piece) % run; };
    const int lastRow = Config::rows(arguments_) - 1;
    const int lastColumn = Config::columns(arguments_) - Program::width;
    const auto nearest = [&](int piece) {
      return Position<3>{batch_, min(rowOf(piece), lastRow), min(columnOf(piece), lastColumn)};
    };
#pragma unroll
    for (int first = 0; first < pieces; first += group) {
      typename Program::Loaded loaded[group];
#pragma unroll
      for (int piece = first; piece < first + group; ++piece) {
        Program::loadConstants(arguments_, nearest(piece), loaded[piece - first]);
        Program::loadVariables(arguments_, nearest(piece), loaded[piece - first]);
      }
#pragma unroll
      for (int piece = first; piece < first + group; ++piece) {
        float values[Program::width];
#pragma unroll
        for (int k = 0; k < Program::width; ++k) {
          const int own = startOf(piece) + k;
          values[k] = sums[piece % lines / 2][own / 2 * 4 + piece % 2 * 2 + own % 2];
        }
        Program::finish(arguments_, nearest(piece), loaded[piece - first], values,
                        rowOf(piece) <= lastRow && columnOf(piece) <= lastColumn);
      }
    }
  }

  const Arguments& arguments_;
  int batch_;
  int firstRow_;
  int firstColumn_;
  Place rows_[leftPasses];
  const Element* columns_[rightPasses];
};

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void mmaGemm(const Arguments& arguments) {
  MmaGemm<Config, Program, Arguments>{arguments}();
}

}  // namespace tenon
