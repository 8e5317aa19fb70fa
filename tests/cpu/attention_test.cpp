// Attention against its definition.
#include "cpu/step_builder.h"

namespace tenon::cpu {
namespace {

constexpr int64_t batch = 2;
constexpr int64_t heads = 3;
constexpr int64_t depth = 12;
constexpr int64_t valueDepth = 5;
constexpr float minusInfinity = -std::numeric_limits<float>::infinity();

struct Case {
  int64_t queries;
  int64_t keys;
  ir::Attention options = {};
  std::vector<float> bias = {};
  Shape biasStrides = {};
  std::vector<int32_t> segments = {};
};

/// The keys that a query sees.
std::pair<int64_t, int64_t> keysOf(const Case& c, int64_t query) {
  std::pair<int64_t, int64_t> keys{0, c.segments.empty() ? c.keys : 0};
  for (size_t k = 1; k < c.segments.size(); ++k) {
    if (c.segments[k - 1] <= query && query < c.segments[k]) {
      keys = {std::max(c.segments[k - 1], 0), std::min<int64_t>(c.segments[k], c.keys)};
    }
  }
  if (c.options.causal) keys.second = std::min(keys.second, query + 1);
  return keys;
}

void check(Case c) {
  c.options.scale = 0.7F;
  c.options.biased = !c.bias.empty();
  c.options.segmented = !c.segments.empty();
  const std::vector<float> q = randomValues(batch * c.queries * heads * depth, -3, 3);
  const std::vector<float> k = randomValues(batch * c.keys * heads * depth);
  const std::vector<float> v = randomValues(batch * c.keys * heads * valueDepth);
  StepBuilder b({batch, c.queries, heads, valueDepth});
  b.step.primitive = c.options;
  b.step.shape = b.step.program.extents;
  const auto dense = [&](int slot, const Dims& shape) {
    b.step.operands.push_back({slot, 0, shape, sym::rowMajorStrides(shape)});
  };
  dense(b.input(q), {batch, c.queries, heads, depth});
  dense(b.input(k), {batch, c.keys, heads, depth});
  dense(b.input(v), {batch, c.keys, heads, valueDepth});
  if (c.options.biased) {
    b.step.operands.push_back({b.input(c.bias), 0, {batch, heads, c.queries, c.keys}, sym::toDims(c.biasStrides)});
  }
  if (c.options.segmented) dense(b.input(c.segments), {std::ssize(c.segments)});
  const int out = b.store(b.accumulator(), b.denseOffset(), batch * c.queries * heads * valueDepth);
  b.run();

  std::vector<double> expected;
  for (int64_t row = 0; row < batch * c.queries * heads; ++row) {
    const int64_t item = row / heads / c.queries;
    const int64_t query = row / heads % c.queries;
    const int64_t head = row % heads;
    const auto [begin, end] = keysOf(c, query);
    std::vector<double> result(valueDepth);
    double sum = 0;
    for (int64_t key = begin; key < end; ++key) {
      const int64_t token = (item * c.keys + key) * heads + head;
      double score = 0;
      for (int64_t d = 0; d < depth; ++d) score += 0.7 * q[row * depth + d] * k[token * depth + d];
      const Shape& s = c.biasStrides;
      if (c.options.biased) score += c.bias[item * s[0] + head * s[1] + query * s[2] + key * s[3]];
      sum += std::exp(score);
      for (int64_t d = 0; d < valueDepth; ++d) result[d] += std::exp(score) * v[token * valueDepth + d];
    }
    const bool isZero = begin >= end || (sum == 0 && c.options.zeroMaskedRows);
    for (const double value : result) expected.push_back(isZero ? 0 : value / sum);
  }
  EXPECT_TRUE(areClose(b.result(out), expected)) << c.queries << " queries, " << c.keys << " keys";
}

TEST(Attention, TakesAnyNumberOfQueriesAndKeys) {
  for (const auto& [queries, keys] : {std::pair{1, 1}, {197, 197}, {5, 1100}, {3, 0}, {0, 3}}) check({queries, keys});
}

TEST(Attention, ACausalQuerySeesNoLaterKey) {
  for (const auto& [queries, keys] : {std::pair{450, 450}, {9, 30}, {30, 9}}) check({queries, keys, {.causal = true}});
}

TEST(Attention, TheBiasMayHaveAnyStrides) {
  for (const Shape& strides : std::vector<Shape>{{400, 0, 0, 1}, {0, 8000, 400, 1}, {0, 0, 1, 20}, {1, 2, 6, 0}}) {
    check({20, 400, {}, randomValues(24000, -4, 4), strides});
  }
}

TEST(Attention, AFullyMaskedQueryGetsNanOrZerosAsAsked) {
  // The first query sees nothing, and the second only what lies past the first block of keys.
  std::vector<float> bias(3000, 0);
  std::fill_n(bias.begin(), 1900, minusInfinity);
  for (const bool zeros : {false, true}) check({3, 1000, {.zeroMaskedRows = zeros}, bias, {0, 0, 1000, 1}});
}

TEST(Attention, ATokenSeesOnlyItsSegment) {
  for (const bool causal : {false, true}) {
    check({500, 500, {.causal = causal}, {}, {}, {3, 4, 4, 70, 480}});
    check({40, 40, {.causal = causal}, randomValues(1600), {0, 0, 40, 1}, {-5, 17, 1000}});
  }
}

}  // namespace
}  // namespace tenon::cpu
