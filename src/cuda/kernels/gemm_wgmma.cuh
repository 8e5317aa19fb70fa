// Matrix products and convolutions on Hopper's tensor cores.
//
// Blocks are persistent. A thread for each operand copies its tiles into a ring in shared memory, and warpgroups
// multiply them and run the epilogue straight from their registers. The blocks of a cluster take turns to multicast the
// tiles that they share, and may also split the depth of an output tile among them.
#pragma once

#include "cuda/kernels/hopper.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
class WgmmaGemm {
  static constexpr int tileRows = Config::tileRows;
  static constexpr int tileColumns = Config::tileColumns;
  static constexpr int sharers = Config::clusterRows * Config::clusterColumns;
  static constexpr int clusterSize = sharers * Config::splits;
  /// Alternating warpgroups each take whole tiles, so that one's epilogue hides behind the other's products.
  static constexpr int groupsOnTile = Config::alternate ? 1 : Config::groups;
  static constexpr int slabs = tileRows / slabRows / groupsOnTile;
  static constexpr int stepDepth = swizzleBytes / sizeof(typename Config::Element);
  static constexpr int leftBytes = tileRows * swizzleBytes;
  static constexpr int stageBytes = leftBytes + tileColumns * swizzleBytes;

  /// WGMMA gives a thread 2 columns of every 8. The copies permute the right operand's rows within each `span`, so that
  /// they are `run` neighbours in the result, which the thread can load and store at once.
  static constexpr int run = Program::width < 2 ? 2 : Program::width;
  static constexpr int span = 4 * run;
  static constexpr int spans = tileColumns / span / Config::splits;
  /// A piece is one call of the epilogue.
  static constexpr int piecesInSpan = slabs * 2 * run / Program::width;
  static constexpr int pieces = spans * piecesInSpan;
  static constexpr int piecesAhead = Config::piecesAhead < pieces ? Config::piecesAhead : pieces;

  using Stages = Ring<Config::stages>;
  using Sums = float[slabs][tileColumns / 2];

  struct Tile {
    int batch;
    int row;
    int column;
  };

 public:
  TENON_INLINE explicit WgmmaGemm(const Arguments& arguments)
      : arguments_(arguments),
        rank_(blockIdx.x % clusterSize),
        rowTiles_(ceilDiv(Config::rows(arguments), tileRows * Config::clusterRows)),
        columnTiles_(ceilDiv(Config::columns(arguments), tileColumns * Config::clusterColumns)),
        stepsInTap_(ceilDiv(Config::depth(arguments), stepDepth)) {
    const int steps = Config::taps * stepsInTap_;
    firstStep_ = splitRank() * steps / Config::splits;
    steps_ = (splitRank() + 1) * steps / Config::splits - firstStep_;
  }

  TENON_INLINE void operator()() const {
    const int copier = threadIdx.x - Config::groups * groupThreads;
    for (int map = 0; map < 2 && copier == 32; ++map) prefetchMap(arguments_.maps[map]);
    if (copier == 0) {
      ring().initialize(2, 4 * groupsOnTile * sharers);
      for (int group = 0; group < 2 && Config::alternate; ++group) turnOf(group).initialize(4);
      publishBarriers();
    }
    __syncthreads();
    if constexpr (sharers > 1) meetCluster();
    releaseSuccessor();
    const int group = warpGroup();
    if (group == Config::groups) {
      shrinkRegistersTo<Config::copyRegisters>();
      if (copier == 0) produceLeft();
      if (copier == 32) produceRight();
      if constexpr (Config::splits > 1) {
        __syncwarp();
        meetCluster();
        meetCluster();
      }
    } else {
      growRegistersTo<Config::computeRegisters>();
      consume(group);
    }
  }

 private:
  TENON_INLINE static Stages ring() { return {sharedBase() + Config::stages * stageBytes}; }
  TENON_INLINE static Barrier turnOf(int group) { return {ring().barriers + Stages::barrierBytes + 8 * group}; }
  TENON_INLINE static uint32_t bufferOf(const Stages& stages) { return sharedBase() + stages.stage * stageBytes; }

  TENON_INLINE int tileCount() const { return Config::batches(arguments_) * rowTiles_ * columnTiles_; }
  TENON_INLINE int rowRank() const { return rank_ % Config::clusterRows; }
  TENON_INLINE int columnRank() const { return rank_ / Config::clusterRows % Config::clusterColumns; }

  TENON_INLINE int splitRank() const { return Config::splits > 1 ? rank_ / sharers : 0; }

  /// Columns run fastest, so that the left operand, which is usually the larger, leaves memory once.
  TENON_INLINE Tile tileAt(unsigned index) const {
    const unsigned band = index / columnTiles_;
    const int batch = Config::batches(arguments_) == 1 ? 0 : band / rowTiles_;
    const int row = (band - batch * rowTiles_) * Config::clusterRows + rowRank();
    const int column = index % columnTiles_ * Config::clusterColumns + columnRank();
    return {batch, row * tileRows, column * tileColumns};
  }

  /// `start` is the tile's first row, or for a convolution the corner of its first window.
  TENON_INLINE void copyLeft(const Stages& stages, const Position<3>& start, int step) const {
    stages.full().expect(leftBytes);
    if (static_cast<unsigned>(step) % Config::clusterColumns != columnRank()) return;
    constexpr int everyColumn = ((1 << sharers) - 1) / ((1 << Config::clusterRows) - 1);
    const uint16_t mask = everyColumn << rank_ - columnRank() * Config::clusterRows;
    const Copy<(Config::clusterColumns > 1)> copy{bufferOf(stages), arguments_.maps[0], stages.full(), mask};
    if constexpr (Config::convolves) {
      const int tap = step / stepsInTap_;
      copy.windows(step % stepsInTap_ * stepDepth, start.index[2], start.index[1], start.index[0],
                   tap % Config::tapsInRow * Config::dilationX, tap / Config::tapsInRow * Config::dilationY);
    } else {
      copy.box(step * stepDepth, start.index[1], start.index[0]);
    }
  }

  TENON_INLINE void copyRight(const Stages& stages, const Tile& tile, int step) const {
    stages.full().expect(stageBytes - leftBytes);
    if (static_cast<unsigned>(step) % Config::clusterRows != rowRank()) return;
    const uint16_t mask = (1 << Config::clusterRows) - 1 << rank_ - rowRank();
    const Copy<(Config::clusterRows > 1)> copy{bufferOf(stages) + leftBytes, arguments_.maps[1], stages.full(), mask};
    const int tap = Config::convolves ? step / stepsInTap_ : 0;
    const int depth = tap * Config::depth(arguments_) + (step - tap * stepsInTap_) * stepDepth;

    if constexpr (run > 2) {
      copy.groups(depth, tile.column / span);
    } else {
      copy.box(depth, tile.column, tile.batch);
    }
  }

  /// `begin` is given each tile, and returns what copies one step of it.
  template <typename Begin>
  TENON_INLINE void produce(bool isConstant, Begin begin) const {
    Stages stages = ring();
#pragma unroll 1
    for (int index = blockIdx.x / clusterSize; index < tileCount(); index += gridDim.x / clusterSize) {
      const auto copy = begin(tileAt(index));
      // Weights fill the ring while the previous kernel is still running.
      if (!isConstant) awaitPredecessor();
#pragma unroll 1
      for (int step = 0; step < steps_; ++step, stages.advance()) {
        stages.awaitEmpty();
        copy(stages, firstStep_ + step);
      }
    }
  }

  TENON_INLINE void produceLeft() const {
    produce(false, [&](const Tile& tile) {
      return [&, start = Config::locateRow(arguments_, {tile.batch, tile.row})](const Stages& stages, int step) {
        copyLeft(stages, start, step);
      };
    });
  }

  TENON_INLINE void produceRight() const {
    produce(Config::constantRight, [&](const Tile& tile) {
      return [&, tile](const Stages& stages, int step) { copyRight(stages, tile, step); };
    });
  }

  TENON_INLINE void release(const Barrier& empty) const {
    const int lane = threadIdx.x % 32;
    if constexpr (sharers > 1) {
      if (lane < sharers) empty.arriveIn(splitRank() * sharers + lane);
    } else {
      if (lane == 0) empty.arrive();
    }
  }

  /// Only the first `refilled` steps release their buffers. A block that is done may leave, and must get no arrivals
  /// then.
  TENON_INLINE void multiply(Sums& sums, Stages& stages, int firstSlab, int group, int refilled) const {
    Barrier previous{};
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, stages.advance()) {
      const uint64_t left = describeTile(bufferOf(stages) + firstSlab * slabRows * swizzleBytes);
      const uint64_t right = describeTile(bufferOf(stages) + leftBytes);
      stages.awaitFull();
      beginProducts();
#pragma unroll
      for (int offset = 0; offset < swizzleBytes; offset += 32) {
#pragma unroll
        for (int slab = 0; slab < slabs; ++slab) {
          Config::multiply(sums[slab], left + (slab * slabRows * swizzleBytes + offset >> 4), right + (offset >> 4));
        }
      }
      commitProducts();
      awaitProducts<1>();
      if (step > 0 && step <= refilled) release(previous);
      previous = stages.empty();
    }
    if (Config::alternate && threadIdx.x % 32 == 0) turnOf(1 - group).arrive();
    awaitProducts<0>();
    if (steps_ > 0 && steps_ <= refilled) release(previous);
#pragma unroll
    for (auto& slab : sums) pin(slab);
  }

  /// Leaves each block of the cluster with the whole sums of its share of the columns, at the front of `sums`.
  TENON_INLINE void addSplits(Sums& sums) const {
    constexpr int quads = tileColumns / 8 / Config::splits;
    constexpr int threads = Config::groups * groupThreads;
    const auto slot = [](int from, int slab, int quad) {
      return sharedBase() + (((from * slabs + slab) * quads + quad) * threads + threadIdx.x) * 16;
    };
    meetCluster();  // The partial sums overwrite the rings.
#pragma unroll
    for (int k = 0; k < slabs * quads * Config::splits; ++k) {
      const int slab = k % slabs;
      const int quad = k / slabs;
      const float* sum = &sums[slab][4 * quad];
      asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(
                       inBlock(slot(splitRank(), slab, quad % quads), quad / quads * sharers + rank_ % sharers)),
                   "f"(sum[0]), "f"(sum[1]), "f"(sum[2]), "f"(sum[3])
                   : "memory");
    }
    syncCluster();
#pragma unroll
    for (int k = 0; k < slabs * quads * Config::splits; ++k) {
      const int slab = k % slabs;
      const int quad = k / slabs % quads;
      const int from = k / slabs / quads;
      float part[4];
      asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(part[0]), "=f"(part[1]), "=f"(part[2]), "=f"(part[3])
                   : "r"(slot(from, slab, quad)));
#pragma unroll
      for (int e = 0; e < 4; ++e) sums[slab][4 * quad + e] = from == 0 ? part[e] : sums[slab][4 * quad + e] + part[e];
    }
  }

  /// A piece's row among the thread's, which are 8 apart within a slab, and its first column within the thread's run.
  TENON_INLINE static constexpr int lineOf(int piece) { return piece % (slabs * 2); }
  TENON_INLINE static constexpr int offsetOf(int piece) { return piece % piecesInSpan / (slabs * 2) * Program::width; }

  TENON_INLINE static Position<3> positionOf(const Tile& corner, int piece) {
    return {corner.batch, corner.row + lineOf(piece) / 2 * slabRows + lineOf(piece) % 2 * 8,
            corner.column + piece / piecesInSpan * span + offsetOf(piece)};
  }

  /// Loads come from the nearest position inside the result, so that they need no branch and can all be in flight.
  TENON_INLINE Position<3> clamped(Position<3> at) const {
    at.index[1] = min(at.index[1], Config::rows(arguments_) - 1);
    if (!Config::wholeColumns) at.index[2] = min(at.index[2], Config::columns(arguments_) - Program::width);
    return at;
  }

  TENON_INLINE void consume(int group) const {
    const int lane = threadIdx.x % 32;
    const int firstSlab = Config::alternate ? 0 : group * slabs;
    const int turns = Config::alternate ? 2 : 1;
    const int stride = gridDim.x / clusterSize;
    Stages stages = ring();
    if (Config::alternate && group == 1) stages.skip(steps_);
    uint32_t parity = 1 - group;
    for (int index = blockIdx.x / clusterSize + (Config::alternate ? group * stride : 0); index < tileCount();
         index += turns * stride) {
      Tile corner = tileAt(index);
      corner.row += firstSlab * slabRows + threadIdx.x % groupThreads / 32 * 16 + lane / 4;
      corner.column += splitRank() * spans * span + lane % 4 * run;

      // The epilogue's first loads wait in registers while the products run, and its later ones in L2.
      typename Program::Loaded loaded[piecesAhead];
#pragma unroll
      for (int piece = 0; piece < piecesAhead; ++piece)
        Program::loadConstants(arguments_, clamped(positionOf(corner, piece)), loaded[piece]);
      awaitPredecessor();
#pragma unroll
      for (int piece = 0; piece < piecesAhead; ++piece)
        Program::loadVariables(arguments_, clamped(positionOf(corner, piece)), loaded[piece]);
#pragma unroll
      for (int column = piecesAhead / piecesInSpan * span; column < spans * span; column += 128) {
#pragma unroll
        for (int line = 0; line < slabs * 2; ++line) {
          Position<3> at = positionOf(corner, line);
          at.index[2] = min(at.index[2] + column + lane % 4 * (32 - run),
                            min(corner.column + spans * span, Config::columns(arguments_)) - Program::width);
          Program::prefetchLoads(arguments_, clamped(at));
        }
      }

      Sums sums = {};
#pragma unroll
      for (auto& slab : sums) pin(slab);
      if constexpr (Config::alternate) turnOf(group).await(parity);
      const int tilesLeft = min((tileCount() - 1 - index) / stride, Config::stages) + 1;
      multiply(sums, stages, firstSlab, group, tilesLeft * steps_ - Config::stages);
      if constexpr (Config::alternate) stages.skip(steps_), parity ^= 1;
      if constexpr (Config::splits > 1) addSplits(sums);

#pragma unroll
      for (int piece = 0; piece < pieces; ++piece) {
        float values[Program::width];
#pragma unroll
        for (int k = 0; k < Program::width; ++k) {
          const int inRun = offsetOf(piece) + k;
          values[k] =
              sums[lineOf(piece) / 2][(piece / piecesInSpan * run + inRun) / 2 * 4 + lineOf(piece) % 2 * 2 + inRun % 2];
        }
        const auto current = loaded[piece % piecesAhead];
        if (piece + piecesAhead < pieces) {
          const Position<3> next = clamped(positionOf(corner, piece + piecesAhead));
          Program::loadConstants(arguments_, next, loaded[piece % piecesAhead]);
          Program::loadVariables(arguments_, next, loaded[piece % piecesAhead]);
        }
        const Position<3> at = positionOf(corner, piece);
        const bool inside = at.index[1] < Config::rows(arguments_) &&
                            (Config::wholeColumns || at.index[2] < Config::columns(arguments_));
        Program::finish(arguments_, clamped(at), current, values, inside);
      }
    }
  }

  const Arguments& arguments_;
  const int rank_;
  const int rowTiles_;
  const int columnTiles_;
  const int stepsInTap_;
  int firstStep_;
  int steps_;
};

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void wgmmaGemm(const Arguments& arguments) {
  WgmmaGemm<Config, Program, Arguments>{arguments}();
}

}  // namespace tenon
