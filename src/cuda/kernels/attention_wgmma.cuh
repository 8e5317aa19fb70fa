// Attention on Hopper's tensor cores. It keeps a running softmax, and stores no scores.
//
// Blocks are persistent. One thread copies tiles of queries, keys and values into three rings. Each other warpgroup has
// 64 queries, and takes the softmax of one tile's scores while the tensor cores sum the previous tile's values.
#pragma once

#include "cuda/kernels/attention_softmax.cuh"
#include "cuda/kernels/hopper.cuh"

namespace tenon {

/// Rows of one head in shared memory. Copies that run past a head's end are slow, so a head of more than 64 columns is
/// cut into a `front` of 64 and a `back` whose copies are no wider than they must be.
template <int rows, int depth, int narrowestRow, int firstMap, bool evenRows = false>
struct HeadTile {
  static constexpr int front = depth > 64 ? 64 : 0;
  static constexpr int back = depth - front;
  static constexpr int backCopyBytes = back > 32 ? 128 : back > 16 ? 64 : back > 8 ? 32 : narrowestRow;
  /// With `evenRows`, the back's rows lie as far apart as the front's, so that one product can span both.
  static constexpr int backRowBytes = evenRows ? swizzleBytes : backCopyBytes;
  static constexpr int frontBytes = rows * front * 2;
  static constexpr int copiedBytes = frontBytes + rows * backCopyBytes;
  static constexpr int bytes = (frontBytes + rows * backRowBytes + 1023) / 1024 * 1024;
  static constexpr int nextMap = firstMap + (front > 0 ? 2 : 1);

  template <typename Stages>
  TENON_INLINE static void copy(Stages& stages, uint32_t buffer, const TensorMap* maps, int batch, int head, int row) {
    stages.awaitEmpty();
    stages.full().expect(copiedBytes);
    if constexpr (front > 0) Copy<>{buffer, maps[firstMap + 1], stages.full()}.box(0, head, row, batch);
    Copy<>{buffer + frontBytes, maps[firstMap], stages.full()}.box(front, head, row, batch);
    stages.advance();
  }

  /// 16 columns, to be summed over. A back of 8 is read twice, and the other operand's zeros cancel the second time.
  TENON_INLINE static uint64_t columnsAt(uint32_t buffer, int row, int column) {
    if (column < front) return describeTile(buffer) + (row * swizzleBytes + column * 2 >> 4);
    return describeTile<backRowBytes>(buffer + frontBytes) + (row * backRowBytes + (column - front) * 2 >> 4);
  }

  /// 16 rows, to be summed over.
  TENON_INLINE static uint64_t rowsAt(uint32_t buffer, int row) {
    static_assert(evenRows);
    return describeTile(buffer, frontBytes) + (row * swizzleBytes >> 4);
  }
};

template <typename Config, typename Program, typename Arguments>
class WgmmaAttention {
  using Element = typename Config::Element;
  static constexpr int tileQueries = Config::groups * slabRows;
  static constexpr int tileKeys = Config::tileKeys;

  using QueryTile = HeadTile<tileQueries, Config::depth, 32, 0>;
  using KeyTile = HeadTile<tileKeys, Config::depth, 16, QueryTile::nextMap>;
  using ValueTile = HeadTile<tileKeys, Config::valueDepth, 16, KeyTile::nextMap, true>;
  using QueryStages = Ring<2>;
  using Stages = Ring<Config::stages>;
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

 public:
  TENON_INLINE explicit WgmmaAttention(const Arguments& arguments)
      : arguments_(arguments), queryTiles_(ceilDiv(Config::queries(arguments), tileQueries)) {}

  TENON_INLINE void operator()() const {
    const int copier = threadIdx.x - Config::groups * groupThreads;
#pragma unroll
    for (int map = 0; map < ValueTile::nextMap && copier == 32; ++map) prefetchMap(arguments_.maps[map]);
    if (copier == 0) {
      queryRing().initialize(1, 4 * Config::groups);
      keyRing().initialize(1, 4 * Config::groups);
      valueRing().initialize(1, 4 * Config::groups);
      for (int group = 0; group < Config::groups; ++group) turnOf(group).initialize(4);
      publishBarriers();
    }
    __syncthreads();
    releaseSuccessor();
    if (warpGroup() == Config::groups) {
      shrinkRegistersTo<Config::copyRegisters>();
      if (copier == 0) produce();
    } else {
      growRegistersTo<Config::computeRegisters>();
      consume();
    }
  }

 private:
  static constexpr int stageBytes = KeyTile::bytes + ValueTile::bytes;

  TENON_INLINE static Stages keyRing() { return {sharedBase() + Config::stages * stageBytes + 2 * QueryTile::bytes}; }
  TENON_INLINE static Stages valueRing() { return {keyRing().barriers + Stages::barrierBytes}; }
  TENON_INLINE static QueryStages queryRing() { return {valueRing().barriers + Stages::barrierBytes}; }
  /// Warpgroups take turns to start their products. In step, they would all want the tensor cores, and then all not.
  TENON_INLINE static Barrier turnOf(int group) {
    return {queryRing().barriers + QueryStages::barrierBytes + 8 * group};
  }
  TENON_INLINE static uint32_t keyBuffer(const Stages& keys) { return sharedBase() + keys.stage * stageBytes; }
  TENON_INLINE static uint32_t valueBuffer(const Stages& values) { return keyBuffer(values) + KeyTile::bytes; }
  TENON_INLINE static uint32_t queryBuffer(const QueryStages& queries) {
    return sharedBase() + Config::stages * stageBytes + queries.stage * QueryTile::bytes;
  }

  TENON_INLINE int taskCount() const { return Config::batches(arguments_) * Config::heads(arguments_) * queryTiles_; }

  TENON_INLINE Task taskAt(unsigned index) const {
    const int firstQuery = index % queryTiles_ * tileQueries;
    const int head = index / queryTiles_ % Config::heads(arguments_);
    const int batch = index / queryTiles_ / Config::heads(arguments_);
    const int begin = keysOf<Config>(arguments_, firstQuery).begin;
    const int end = keysOf<Config>(arguments_, min(firstQuery + tileQueries, Config::queries(arguments_)) - 1).end;
    return {batch, head, firstQuery, begin, ceilDiv(max(end - begin, 0), tileKeys)};
  }

  TENON_INLINE void produce() const {
    QueryStages queries = queryRing();
    Stages keys = keyRing();
    Stages values = valueRing();
    const TensorMap* maps = arguments_.maps;
    if (!Config::offsetsAreSettled) awaitPredecessor();
    for (int index = blockIdx.x; index < taskCount(); index += gridDim.x) {
      const Task task = taskAt(index);
      awaitPredecessor();
      if (task.tiles == 0) continue;
      QueryTile::copy(queries, queryBuffer(queries), maps, task.batch, task.head, task.firstQuery);
      // The order in which they are needed: keys run one tile ahead.
#pragma unroll 1
      for (int tile = 0; tile <= task.tiles; ++tile) {
        const int key = task.firstKey + tile * tileKeys;
        if (tile < task.tiles) KeyTile::copy(keys, keyBuffer(keys), maps, task.batch, task.head, key);
        if (tile > 0) ValueTile::copy(values, valueBuffer(values), maps, task.batch, task.head, key - tileKeys);
      }
    }
  }

  TENON_INLINE static void startScores(Scores& scores, uint32_t queries, const Stages& keys) {
    keys.awaitFull();
    pin(scores);
    beginProducts();
    Config::template score<0>(scores, QueryTile::columnsAt(queries, warpGroup() * slabRows, 0),
                              KeyTile::columnsAt(keyBuffer(keys), 0, 0));
#pragma unroll
    for (int column = 16; column < Config::depth; column += 16) {
      Config::score(scores, QueryTile::columnsAt(queries, warpGroup() * slabRows, column),
                    KeyTile::columnsAt(keyBuffer(keys), 0, column));
    }
    commitProducts();
  }

  TENON_INLINE static void startSums(Sums& sums, Weights& weights, const Stages& values) {
    pin(weights);
    pin(sums);
    beginProducts();
#pragma unroll
    for (int key = 0; key < tileKeys; key += 16) {
      Config::weigh(sums, weights + key / 4, ValueTile::rowsAt(valueBuffer(values), key));
    }
    commitProducts();
  }

  template <typename AnyStages>
  TENON_INLINE static void release(AnyStages& stages) {
    if (threadIdx.x % 32 == 0) stages.empty().arrive();
    stages.advance();
  }

  /// Waits for the scores, with `pending` later products still running, and turns them into weights.
  template <int pending>
  TENON_INLINE void weigh(RunningSoftmax<Config>& softmax, Scores& scores, Stages& keys, int firstKey) const {
    Scores bias;
    softmax.loadBias(arguments_, firstKey, bias);
    awaitProducts<pending>();
    pin(scores);
    release(keys);
    softmax.weigh(firstKey, scores, bias);
  }

  /// The scores' registers are laid out as the next product needs its left operand.
  TENON_INLINE static void narrow(Weights& weights, const Scores& scores) {
#pragma unroll
    for (int k = 0; k < tileKeys / 4; ++k) weights[k] = narrowPair<Element>(scores[2 * k], scores[2 * k + 1]);
  }

  TENON_INLINE void consume() const {
    QueryStages queries = queryRing();
    Stages keys = keyRing();
    Stages values = valueRing();
    const int group = warpGroup();
    uint32_t turn = group == 0;
    if (!Config::offsetsAreSettled) awaitPredecessor();
    for (int index = blockIdx.x; index < taskCount(); index += gridDim.x) {
      const Task task = taskAt(index);
      RunningSoftmax<Config> softmax;
      softmax.start(arguments_, task.batch, task.head, task.firstQuery + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4);
      awaitPredecessor();
      Sums sums = {};
      if (task.tiles > 0) {
        Scores scores;
        Weights weights;
        queries.awaitFull();
        startScores(scores, queryBuffer(queries), keys);
        weigh<0>(softmax, scores, keys, task.firstKey);
        narrow(weights, scores);
        values.awaitFull();
        // Given a constant, the assembler unrolls the loop, puts off the totals, and spills the scores that they need.
        const int tiles = Config::oneTile ? 1 : __shfl_sync(wholeWarp, task.tiles, 0);
        for (int tile = 1; tile < tiles; ++tile) {
          if constexpr (Config::groups > 1) turnOf(group).await(turn);
          startScores(scores, queryBuffer(queries), keys);
          startSums(sums, weights, values);
          if (Config::groups > 1 && threadIdx.x % 32 == 0) turnOf((group + 1) % Config::groups).arrive();
          turn ^= 1;
          weigh<1>(softmax, scores, keys, task.firstKey + tile * tileKeys);
          // A wait for the next values also keeps the assembler from moving the wait below ahead of the softmax.
          Stages next = values;
          next.advance();
          next.awaitFull();
          awaitProducts<0>();
          pin(sums);
          pin(weights);
          release(values);
          softmax.fade(sums);
          narrow(weights, scores);
        }
        release(queries);
        startSums(sums, weights, values);
        awaitProducts<0>();
        pin(sums);
        release(values);
      }
      softmax.template finish<Program>(arguments_, sums);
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
