// Attention on Hopper's tensor cores. It keeps a running softmax, and stores no scores.
//
// Blocks are persistent. One thread copies tiles of keys and values into two rings. Each other warpgroup holds 64
// queries in registers, and takes the softmax of one tile's scores while the tensor cores sum the previous tile's
// values.
#pragma once

#include "cuda/kernels/attention_keys.cuh"
#include "cuda/kernels/hopper.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
class WgmmaAttention {
  using Element = typename Config::Element;
  static constexpr int tileQueries = Config::groups * slabRows;
  static constexpr int tileKeys = Config::tileKeys;
  /// A head is copied in chunks of 64 columns. The copies fill what lies past its end with zeros.
  static constexpr int chunkBytes = tileKeys * swizzleBytes;
  static constexpr int keyBytes = (Config::depth + 63) / 64 * chunkBytes;
  static constexpr int valueBytes = (Config::valueDepth + 63) / 64 * chunkBytes;
  static constexpr int depthSteps = (Config::depth + 15) / 16;
  static constexpr float log2e = 1.442695041F;

  using Stages = Ring<Config::stages>;
  using Queries = uint32_t[depthSteps * 4];
  using Scores = float[tileKeys / 2];
  using Weights = uint32_t[tileKeys / 4];
  using Sums = float[Config::valueDepth / 2];

  struct Task {
    int batch;
    int head;
    int firstQuery;
    int firstKey;
    int tiles;
  };

  /// The running softmax of one of a thread's two rows. The total is of this thread's columns only.
  struct Row {
    int query;
    KeyRange keys;
    float largest;
    float total;
    /// What the sums so far must be multiplied by, now that `largest` has risen.
    float fade;
  };

 public:
  TENON_INLINE explicit WgmmaAttention(const Arguments& arguments)
      : arguments_(arguments), queryTiles_(ceilDiv(Config::queries(arguments), tileQueries)) {}

  TENON_INLINE void operator()() const {
    TRACE(0);
    const bool copies = threadIdx.x == Config::groups * groupThreads;
    if (copies) {
      prefetchMap(arguments_.maps[0]);
      prefetchMap(arguments_.maps[1]);
      keyRing().initialize(4 * Config::groups);
      valueRing().initialize(4 * Config::groups);
      publishBarriers();
    }
    __syncthreads();
    releaseSuccessor();
    if (warpGroup() == Config::groups) {
      shrinkRegistersTo<Config::copyRegisters>();
      if (copies) produce();
    } else {
      growRegistersTo<Config::computeRegisters>();
      consume();
    }
  }

 private:
  TENON_INLINE static Stages keyRing() { return {sharedBase() + Config::stages * (keyBytes + valueBytes)}; }
  TENON_INLINE static Stages valueRing() { return {keyRing().barriers + Stages::barrierBytes}; }
  TENON_INLINE static uint32_t keyBuffer(const Stages& keys) {
    return sharedBase() + keys.stage * (keyBytes + valueBytes);
  }
  TENON_INLINE static uint32_t valueBuffer(const Stages& values) { return keyBuffer(values) + keyBytes; }

  TENON_INLINE int taskCount() const { return Config::batches(arguments_) * Config::heads(arguments_) * queryTiles_; }

  TENON_INLINE Task taskAt(unsigned index) const {
    index = inOrder(arguments_, index, taskCount());
    const int firstQuery = index % queryTiles_ * tileQueries;
    const int head = index / queryTiles_ % Config::heads(arguments_);
    const int batch = index / queryTiles_ / Config::heads(arguments_);
    const int begin = keysOf<Config>(arguments_, firstQuery).begin;
    const int end = keysOf<Config>(arguments_, min(firstQuery + tileQueries, Config::queries(arguments_)) - 1).end;
    return {batch, head, firstQuery, begin, ceilDiv(max(end - begin, 0), tileKeys)};
  }

  template <int bytes>
  TENON_INLINE static void copyTile(Stages& stages, uint32_t buffer, const TensorMap& map, const Task& task, int tile) {
    stages.awaitEmpty();
    stages.full().expect(bytes);
#pragma unroll
    for (int chunk = 0; chunk < bytes / chunkBytes; ++chunk) {
      Copy<>{buffer + chunk * chunkBytes, map, stages.full()}.box(chunk * 64, task.head,
                                                                  task.firstKey + tile * tileKeys, task.batch);
    }
    stages.advance();
  }

  TENON_INLINE void produce() const {
    Stages keys = keyRing();
    Stages values = valueRing();
    awaitPredecessor();
    for (int index = blockIdx.x; index < taskCount(); index += gridDim.x) {
      const Task task = taskAt(index);
      // The order in which they are needed: keys run one tile ahead.
      for (int tile = 0; tile <= task.tiles; ++tile) {
        if (tile < task.tiles) copyTile<keyBytes>(keys, keyBuffer(keys), arguments_.maps[0], task, tile);
        if (tile > 0) copyTile<valueBytes>(values, valueBuffer(values), arguments_.maps[1], task, tile - 1);
      }
    }
    prefetchShare(arguments_.upcoming, arguments_.upcomingBytes);
  }

  TENON_INLINE static int rowInTile(int half) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + half * 8; }
  TENON_INLINE int queryOf(const Task& task, int half) const {
    return min(task.firstQuery + rowInTile(half), Config::queries(arguments_) - 1);
  }

  TENON_INLINE void loadQueries(Queries& queries, const Task& task) const {
#pragma unroll
    for (int k = 0; k < depthSteps * 4; ++k) {
      const Element* pair = Config::query(
          arguments_, {task.batch, queryOf(task, k % 2), task.head, k / 2 * 8 + static_cast<int>(threadIdx.x % 4 * 2)});
      queries[k] = k / 2 * 8 < Config::depth ? *reinterpret_cast<const uint32_t*>(pair) : 0;
    }
  }

  TENON_INLINE static void startScores(Scores& scores, Queries& queries, const Stages& keys) {
    const uint64_t tile = describeTile(keyBuffer(keys));
    keys.awaitFull();
    pin(queries);
    pin(scores);
    beginProducts();
    Config::template score<0>(scores, queries, tile);
#pragma unroll
    for (int step = 1; step < depthSteps; ++step) {
      Config::template score<1>(scores, queries + 4 * step, tile + (step / 4 * chunkBytes + step % 4 * 32 >> 4));
    }
    commitProducts();
  }

  TENON_INLINE static void startSums(Sums& sums, Weights& weights, const Stages& values) {
    const uint64_t tile = describeTile(valueBuffer(values), chunkBytes);
    values.awaitFull();
    pin(weights);
    pin(sums);
    beginProducts();
#pragma unroll
    for (int step = 0; step < tileKeys / 16; ++step) {
      Config::template weigh<1>(sums, weights + 4 * step, tile + (step * 16 * swizzleBytes >> 4));
    }
    commitProducts();
  }

  template <int pending, typename Registers>
  TENON_INLINE static void complete(Registers& result, Stages& stages) {
    awaitProducts<pending>();
    pin(result);
    if (threadIdx.x % 32 == 0) stages.empty().arrive();
    stages.advance();
  }

  /// Turns scores into weights that are at most 1, and updates the rows.
  TENON_INLINE void softmax(Scores& scores, Row (&rows)[2], const Task& task, int tile) const {
    const int firstKey = task.firstKey + tile * tileKeys;
    const auto keyOf = [&](int k) { return firstKey + static_cast<int>(threadIdx.x % 4 * 2) + k / 4 * 8 + k % 2; };
    // A bias may be the lowest float, which overflows if it is scaled before the largest score is subtracted.
    constexpr float factor = Config::biased ? 1 : Config::scale * log2e;
    if constexpr (Config::biased) {
#pragma unroll
      for (int k = 0; k < tileKeys / 2; ++k) {
        const int key = min(keyOf(k), Config::keys(arguments_) - 1);
        scores[k] =
            scores[k] * Config::scale + *Config::bias(arguments_, {task.batch, task.head, rows[k / 2 % 2].query, key});
      }
    }
    if (firstKey < rows[1].keys.begin || firstKey + tileKeys > rows[0].keys.end) {
#pragma unroll
      for (int k = 0; k < tileKeys / 2; ++k) {
        const KeyRange& keys = rows[k / 2 % 2].keys;
        if ((Config::segmented && keyOf(k) < keys.begin) || keyOf(k) >= keys.end) scores[k] = minusInfinity();
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Row& row = rows[half];
      float peak = row.largest;
#pragma unroll
      for (int k = half * 2; k < tileKeys / 2; k += 4) peak = fmaxf(peak, fmaxf(scores[k], scores[k + 1]));
      peak = fmaxf(peak, __shfl_xor_sync(wholeWarp, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(wholeWarp, peak, 2));
      const float base = peak == minusInfinity() ? 0 : peak * factor;
      const auto weigh = [&](float score) {
        return approximate::exp2((score * factor - base) * (Config::biased ? log2e : 1));
      };
      row.fade = weigh(row.largest);
      row.largest = peak;
      row.total *= row.fade;
#pragma unroll
      for (int k = half * 2; k < tileKeys / 2; k += 4) {
        scores[k] = weigh(scores[k]);
        scores[k + 1] = weigh(scores[k + 1]);
        row.total += scores[k] + scores[k + 1];
      }
    }
  }

  /// The scores' registers are laid out as the next product needs its left operand.
  TENON_INLINE static void narrow(Weights& weights, const Scores& scores) {
#pragma unroll
    for (int k = 0; k < tileKeys / 4; ++k) weights[k] = narrowPair<Element>(scores[2 * k], scores[2 * k + 1]);
  }

  TENON_INLINE void finish(Sums& sums, const Row (&rows)[2], const Task& task) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = rows[half].total;
      total += __shfl_xor_sync(wholeWarp, total, 1);
      total += __shfl_xor_sync(wholeWarp, total, 2);
      const float factor = normalizer<Config>(total, rows[half].keys);
      if (task.firstQuery + rowInTile(half) >= Config::queries(arguments_)) continue;
#pragma unroll
      for (int k = half * 2; k < Config::valueDepth / 2; k += 4) {
        const float pair[2] = {sums[k] * factor, sums[k + 1] * factor};
        const Position<4> at{task.batch, rows[half].query, task.head,
                             k / 4 * 8 + static_cast<int>(threadIdx.x % 4 * 2)};
        finishAt<Program>(arguments_, at, pair);
      }
    }
  }

  TENON_INLINE void consume() const {
    Stages keys = keyRing();
    Stages values = valueRing();
    Queries queries;
    awaitPredecessor();
    TRACE(1);
    Task next = taskAt(blockIdx.x);
    loadQueries(queries, next);
    for (int index = blockIdx.x; index < taskCount();) {
      Task task = next;
      // Given a constant, the assembler unrolls the loop, puts off the totals, and spills the scores that they need.
      task.tiles = __shfl_sync(wholeWarp, task.tiles, 0);
      Row rows[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        rows[half] = {queryOf(task, half), keysOf<Config>(arguments_, queryOf(task, half)), minusInfinity(), 0, 0};
      }
      Sums sums = {};
      Scores scores;
      Weights weights;
      if (task.tiles > 0) {
        startScores(scores, queries, keys);
        complete<0>(scores, keys);
        TRACE(2);
        softmax(scores, rows, task, 0);
        narrow(weights, scores);
      }
      for (int tile = 1; tile < task.tiles; ++tile) {
        startScores(scores, queries, keys);
        startSums(sums, weights, values);
        complete<1>(scores, keys);
        softmax(scores, rows, task, tile);
        complete<0>(sums, values);
        pin(weights);
#pragma unroll
        for (int k = 0; k < Config::valueDepth / 2; ++k) sums[k] *= rows[k / 2 % 2].fade;
        narrow(weights, scores);
      }
      // The next task's queries arrive while this one ends.
      index += gridDim.x;
      if (index < taskCount()) loadQueries(queries, next = taskAt(index));
      if (task.tiles > 0) {
        startSums(sums, weights, values);
        complete<0>(sums, values);
      }
      TRACE(3);
      finish(sums, rows, task);
      TRACE(5);
    }
  }

  const Arguments& arguments_;
  const int queryTiles_;
};

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void wgmmaAttention(const Arguments& arguments) {
  WgmmaAttention<Config, Program, Arguments>{arguments}();
}

}  // namespace tenon
