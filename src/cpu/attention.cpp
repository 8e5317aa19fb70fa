// Attention on a block of queries and a block of keys at a time, with a running softmax.
#include <array>
#include <limits>

#include "cpu/onednn.h"
#include "cpu/tape.h"

namespace tenon::cpu {
namespace {

constexpr float minusInfinity = -std::numeric_limits<float>::infinity();

/// A task is one head of one block of queries.
class AttentionJob : public Job {
 public:
  AttentionJob(const plan::Step& step, const sym::Bindings& sizes, int /*threads*/)
      : options_(std::get<ir::Attention>(step.primitive)), q_(step, 0, sizes), k_(step, 1, sizes), v_(step, 2, sizes) {
    if (options_.biased) bias_.emplace(step, 3, sizes);
    if (options_.segmented) segments_.emplace(step, step.operands.size() - 1, sizes);
    if (elementCount(sym::evaluate(step.shape, sizes)) == 0) return;
    queryBlock_ = evenBlock(queries(), 96, 12);
    keyBlock_ = evenBlock(std::max<int64_t>(keys(), 1), 320, 16);
    taskCount_ = q_.shape[0] * heads() * ceilDiv(queries(), queryBlock_);

    scores_ = scratch_.reserve<float>(queryBlock_ * roundUp(keyBlock_, widestVector));
    biasRow_ = scratch_.reserve<float>(keyBlock_);
    results_ = scratch_.reserve<float>(queryBlock_ * valueDepth());
    rows_ = scratch_.reserve<Row>(queryBlock_);
    epilogue_.emplace(step, sizes, Tiling(step.program, sizes, 1, valueDepth()), scratch_);
  }

  void run(int64_t task, const Frame& frame) const override {
    const int64_t blocks = ceilDiv(queries(), queryBlock_);
    const Head head{task / blocks / heads(), task / blocks % heads()};
    const int64_t begin = task % blocks * queryBlock_;
    const int64_t end = std::min(begin + queryBlock_, queries());
    const View results{frame.scratchAt<float>(results_), valueDepth(), 1};
    std::fill_n(results.at<float>(0), (end - begin) * valueDepth(), 0.0F);

    if (!segments_) {
      attend(results.at<float>(0), head, {begin, end}, {0, keys()}, frame);
    } else {
      // Offsets are data, so they are forced to rise and to stay within the tensor.
      const int32_t* offsets = segments_->data<int32_t>(frame.addresses);
      Span segment{0, 0};
      for (int64_t k = 0; k < segments_->shape[0] && segment.end < end; ++k) {
        segment = {segment.end, std::clamp<int64_t>(offsets[k * segments_->strides[0]], segment.end, keys())};
        const Span shared{std::max(segment.begin, begin), std::min(segment.end, end)};
        if (k > 0 && shared.size() > 0) attend(results.at<float>(shared.begin - begin), head, shared, segment, frame);
      }
    }
    epilogue_->runOn(results, {head.batch, begin, head.number, 0}, end - begin, valueDepth(), frame);
  }

 private:
  struct Head {
    int64_t batch;
    int64_t number;
  };

  struct Span {
    int64_t size() const { return end - begin; }
    int64_t begin;
    int64_t end;
  };

  /// A query's softmax so far: its largest score, and the sum of exp(score - largest).
  struct Row {
    float largest;
    float sum;
  };

  int64_t queries() const { return q_.shape[1]; }
  int64_t keys() const { return k_.shape[1]; }
  int64_t heads() const { return q_.shape[2]; }
  int64_t valueDepth() const { return v_.shape[3]; }

  static View tokensOf(const BoundOperand& operand, Head head, int64_t token, const Frame& frame) {
    const Shape& strides = operand.strides;
    return {operand.data(frame.addresses) + head.batch * strides[0] + token * strides[1] + head.number * strides[2],
            strides[1], strides[3]};
  }

  /// values[i] = loop(values[i], other[i]). With a step of 0, a single value takes in all the others.
  static void update(Loop loop, float* values, int64_t step, const View& other, int64_t count) {
    const std::array operands{View{values, 0, step}, other};
    loop(operands[0], operands.data(), 1, count);
  }

  void scale(float* result, float factor) const { update(multiply_, result, 1, {&factor, 0, 0}, valueDepth()); }

  /// `results` starts as zeros.
  void attend(float* results, Head head, Span queries, Span keys, const Frame& frame) const {
    if (options_.causal) keys.end = std::min(keys.end, queries.end);
    if (keys.size() <= 0) return;
    Row* rows = frame.scratchAt<Row>(rows_);
    std::fill_n(rows, queries.size(), Row{minusInfinity, 0});
    const View scores{frame.scratchAt<float>(scores_), roundUp(keyBlock_, widestVector), 1};

    for (int64_t key = keys.begin; key < keys.end; key += keyBlock_) {
      const int64_t count = std::min(keyBlock_, keys.end - key);
      multiply(scores, tokensOf(q_, head, queries.begin, frame), tokensOf(k_, head, key, frame), queries.size(), count,
               q_.shape[3], options_.scale);
      for (int64_t k = 0; k < queries.size(); ++k) {
        const int64_t query = queries.begin + k;
        const int64_t visible = options_.causal ? std::clamp<int64_t>(query + 1 - key, 0, count) : count;
        auto* row = scores.at<float>(k);
        if (bias_) addBias(row, head, query, {key, key + visible}, frame);
        const int64_t padded = roundUp(count, widestVector);
        std::fill(row + visible, row + padded, minusInfinity);
        const float correction = weigh(row, padded, rows[k]);
        if (key > keys.begin && correction != 1) scale(results + k * valueDepth(), correction);
      }
      const View values = tokensOf(v_, head, key, frame);
      multiply({results, valueDepth(), 1}, scores, values.transposed(), queries.size(), valueDepth(), count, 1,
               key > keys.begin);
    }
    for (int64_t k = 0; k < queries.size(); ++k) {
      float* result = results + k * valueDepth();
      if (rows[k].sum == 0 && options_.zeroMaskedRows) {
        std::fill_n(result, valueDepth(), 0.0F);
      } else {
        scale(result, 1 / rows[k].sum);
      }
    }
  }

  void addBias(float* scores, Head head, int64_t query, Span keys, const Frame& frame) const {
    const Shape& strides = bias_->strides;
    View bias{bias_->data(frame.addresses) + head.batch * strides[0] + head.number * strides[1] + query * strides[2] +
                  keys.begin * strides[3],
              0, strides[3]};
    if (bias.columnStride != 0 && bias.columnStride != 1) {
      const View strided = std::exchange(bias, {frame.scratchAt<float>(biasRow_), 0, 1});
      copyFloats(bias, strided, 1, keys.size());
    }
    update(add_, scores, 1, bias, keys.size());
  }

  /// Turns scores into weights, and returns the factor that brings the earlier weights to the same scale.
  float weigh(float* scores, int64_t count, Row& row) const {
    const float before = row.largest;
    update(max_, &row.largest, 0, {scores, 0, 1}, count);
    const float shift = row.largest == minusInfinity ? 0 : row.largest;
    const float correction = before == minusInfinity ? 0 : std::exp(before - shift);
    row.sum = row.sum * correction + vectorLoops().exponentiate(scores, count, shift);
    return correction;
  }

  const Loop add_ = loopFor(ir::ScalarOp::Add, DataType::Float32);
  const Loop multiply_ = loopFor(ir::ScalarOp::Mul, DataType::Float32);
  const Loop max_ = loopFor(ir::ScalarOp::Max, DataType::Float32);

  ir::Attention options_;
  BoundOperand q_;
  BoundOperand k_;
  BoundOperand v_;
  std::optional<BoundOperand> bias_;
  std::optional<BoundOperand> segments_;
  std::optional<Tape> epilogue_;
  int64_t queryBlock_ = 0;
  int64_t keyBlock_ = 0;
  // Offsets in scratch memory.
  size_t scores_ = 0;
  size_t biasRow_ = 0;
  size_t results_ = 0;
  size_t rows_ = 0;
};

}  // namespace

std::shared_ptr<Kernel> makeAttentionKernel(const plan::Step& step, std::shared_ptr<ThreadPool> pool) {
  return std::make_shared<PlainKernel<AttentionJob>>(step, std::move(pool));
}

}  // namespace tenon::cpu
