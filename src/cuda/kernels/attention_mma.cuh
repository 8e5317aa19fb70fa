// Attention with mma.sync. It keeps a running softmax, and stores no scores.
//
// Each warp holds slabs of 16 queries in registers. Shared memory holds one tile of keys and one of values, and each is
// copied while the other is multiplied.
#pragma once

#include "cuda/kernels/ampere.cuh"
#include "cuda/kernels/attention_softmax.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
class MmaAttention {
  using Element = typename Config::Element;
  static constexpr int slabs = Config::slabs;
  static constexpr int tileQueries = Config::threads / 32 * slabs * 16;
  static constexpr int tileKeys = Config::tileKeys;
  static constexpr int chunkDepth = chunkBytes / sizeof(Element);
  /// What one product sums over.
  static constexpr int sliceDepth = 2 * chunkDepth;
  static constexpr int slices = (Config::depth + sliceDepth - 1) / sliceDepth;
  /// Rows are whole slices and one more chunk. An odd pitch puts 8 neighbouring rows in 8 different groups of banks.
  static constexpr int keyPitch = Config::keyPitch;
  static constexpr int valuePitch = Config::valuePitch;

  using Queries = uint32_t[slabs][slices][4];
  using Scores = float[slabs][tileKeys / 2];
  using Sums = float[slabs][Config::valueDepth / 2];

 public:
  TENON_INLINE explicit MmaAttention(const Arguments& arguments) : arguments_(arguments) {
    const int queryTiles = ceilDiv(Config::queries(arguments), tileQueries);
    const unsigned task = blockIdx.x;
    firstQuery_ = task % queryTiles * tileQueries;
    head_ = task / queryTiles % Config::heads(arguments);
    batch_ = task / queryTiles / Config::heads(arguments);
  }

  TENON_INLINE void operator()() const {
    releaseSuccessor();
    awaitPredecessor();
    const int begin = keysOf<Config>(arguments_, firstQuery_).begin;
    const int end = keysOf<Config>(arguments_, min(firstQuery_ + tileQueries, Config::queries(arguments_)) - 1).end;
    if (begin < end) copyTile<Config::depth, keyPitch>(keyBuffer(), Config::key, begin, end);
    RunningSoftmax<Config> softmax[slabs];
    Queries queries;
#pragma unroll
    for (int slab = 0; slab < slabs; ++slab) {
      const int query = firstQuery_ + (threadIdx.x / 32 * slabs + slab) * 16 + threadIdx.x % 32 / 4;
      softmax[slab].start(arguments_, batch_, head_, query);
      loadQueries(queries[slab], softmax[slab]);
    }
    Sums sums = {};
#pragma unroll 1
    for (int first = begin; first < end; first += tileKeys) {
      awaitCopies<0>();
      copyTile<Config::valueDepth, valuePitch>(valueBuffer(), Config::value, first, end);
      Scores scores = {};
      score(scores, queries);
      awaitCopies<0>();
      if (first + tileKeys < end) copyTile<Config::depth, keyPitch>(keyBuffer(), Config::key, first + tileKeys, end);
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) {
        float bias[sizeof scores[slab] / sizeof(float)];
        softmax[slab].loadBias(arguments_, first, bias);
        softmax[slab].weigh(first, scores[slab], bias);
        softmax[slab].fade(sums[slab]);
      }
      if constexpr (sizeof(Element) == 2) {
        addNarrowValues(sums, scores);
      } else {
        addWideValues(sums, scores);
      }
    }
#pragma unroll
    for (int slab = 0; slab < slabs; ++slab) softmax[slab].template finish<Program>(arguments_, sums[slab]);
  }

 private:
  TENON_INLINE static uint32_t keyBuffer() { return sharedBase(); }
  TENON_INLINE static uint32_t valueBuffer() { return sharedBase() + tileKeys * keyPitch; }

  /// Eight threads share a row. Keys from `end` on, and the rest of the last slice, become zeros.
  template <int depth, int pitch, typename Source>
  TENON_INLINE void copyTile(uint32_t buffer, Source source, int first, int end) const {
#pragma unroll
    for (int pass = 0; pass < tileKeys; pass += Config::threads / 8) {
      const int row = pass + threadIdx.x / 8;
      const Element* from = source(arguments_, {batch_, min(first + row, end - 1), head_, 0});
#pragma unroll
      for (int start = 0; start < pitch / chunkBytes - 1; start += 8) {
        const int chunk = start + threadIdx.x % 8;
        if (chunk >= pitch / chunkBytes - 1) continue;
        const bool inside = first + row < end && chunk * chunkDepth < depth;
        copyChunk(buffer + row * pitch + chunk * chunkBytes, from + chunk * chunkDepth, inside ? chunkBytes : 0);
      }
    }
    commitCopies();
  }

  TENON_INLINE void loadQueries(uint32_t (&queries)[slices][4], const RunningSoftmax<Config>& softmax) const {
#pragma unroll
    for (int k = 0; k < slices * 4; ++k) {
      const Element* row = Config::query(arguments_, {batch_, softmax.queryOf(arguments_, k % 2), head_, 0});
      const int start = k / 2 * chunkDepth;
      queries[k / 4][k % 4] =
          start < Config::depth ? reinterpret_cast<const uint32_t*>(row + start)[threadIdx.x % 4] : 0;
    }
#pragma unroll
    for (auto& slice : queries) roundOperand<Element>(slice);
  }

  TENON_INLINE static void score(Scores& scores, const Queries& queries) {
    const LaneChunk lane = LaneChunk::acrossFirst();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
#pragma unroll
      for (int key = 0; key < tileKeys; key += 16) {
        uint32_t keys[4];
        loadMatrices(keys, keyBuffer() + (key + lane.row) * keyPitch + (2 * slice + lane.chunk) * chunkBytes);
        roundOperand<Element>(keys);
#pragma unroll
        for (int k = 0; k < 2 * slabs; ++k)
          multiplyAdd<Element>(&scores[k / 2][key / 2 + k % 2 * 4], queries[k / 2][slice], &keys[k % 2 * 2]);
      }
    }
  }

  /// Pairs of weights are already laid out as a left operand.
  TENON_INLINE static void addNarrowValues(Sums& sums, const Scores& weights) {
    const LaneChunk lane = LaneChunk::downFirst();
#pragma unroll
    for (int key = 0; key < tileKeys; key += 16) {
      uint32_t left[slabs][4];
#pragma unroll
      for (int k = 0; k < 4 * slabs; ++k) {
        const float* pair = &weights[k / 4][key / 2 + k % 4 * 2];
        left[k / 4][k % 4] = narrowPair<Element>(pair[0], pair[1]);
      }
#pragma unroll
      for (int column = 0; column < Config::valueDepth; column += 16) {
        uint32_t values[4];
        loadTransposedMatrices(values,
                               valueBuffer() + (key + lane.row) * valuePitch + (column / 8 + lane.chunk) * chunkBytes);
#pragma unroll
        for (int k = 0; k < 2 * slabs; ++k) {
          if (column + k % 2 * 8 < Config::valueDepth)
            multiplyAdd<Element>(&sums[k / 2][column / 2 + k % 2 * 4], left[k / 2], &values[k % 2 * 2]);
        }
      }
    }
  }

  /// Lane 4 g + t has the weights of keys 2 t and 2 t + 1, where a TF32 operand wants t and t + 4. The order of a sum
  /// is free, so it reads the values of those same keys, and nothing moves between lanes.
  TENON_INLINE static void addWideValues(Sums& sums, const Scores& weights) {
    const uint32_t corner = valueBuffer() + threadIdx.x % 4 * 2 * valuePitch + threadIdx.x % 32 / 4 * sizeof(Element);
#pragma unroll
    for (int key = 0; key < tileKeys; key += 8) {
      uint32_t left[slabs][4];
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) {
#pragma unroll
        for (int k = 0; k < 4; ++k) left[slab][k] = bitsOf(weights[slab][key / 2 + k % 2 * 2 + k / 2]);
        roundOperand<Element>(left[slab]);
      }
#pragma unroll
      for (int column = 0; column < Config::valueDepth; column += 8) {
        const uint32_t address = corner + key * valuePitch + column * sizeof(Element);
        uint32_t values[2] = {loadWord(address), loadWord(address + valuePitch)};
        roundOperand<Element>(values);
#pragma unroll
        for (int slab = 0; slab < slabs; ++slab) multiplyAdd<Element>(&sums[slab][column / 2], left[slab], values);
      }
    }
  }

  const Arguments& arguments_;
  int batch_;
  int head_;
  int firstQuery_;
};

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void mmaAttention(const Arguments& arguments) {
  MmaAttention<Config, Program, Arguments>{arguments}();
}

}  // namespace tenon
