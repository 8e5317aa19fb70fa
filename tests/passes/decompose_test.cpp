// Each heavy primitive's decomposition agrees with the CPU back end's own kernel.
#include <algorithm>

#include "graphs.h"

namespace tenon::test {
namespace {

size_t heavyStepCount(const plan::Plan& plan) {
  return std::ranges::count_if(plan.stages[0].steps, [](const plan::Step& step) { return !step.operands.empty(); });
}

void expectAgreement(const ir::Graph& graph) {
  const plan::Plan whole = planOf(graph);
  const plan::Plan decomposed = planOf(graph, {.runs = [](const ir::Node&) { return false; }});
  ASSERT_EQ(heavyStepCount(whole), 1);
  ASSERT_EQ(heavyStepCount(decomposed), 0);
  for (const int64_t size : {1, 6, 19}) {
    const std::vector<Tensor> inputs = noiseFor(graph, {size});
    EXPECT_TRUE(isClose(run(decomposed, inputs, {size})[0], run(whole, inputs, {size})[0], 2e-5)) << size;
  }
}

TEST(Decompose, ABatchedProductAgreesWithItsKernel) {
  Sketch sketch;
  Value a = sketch.floats({2, 3, anySize(), 7});
  expectAgreement(sketch.returning({sketch.product(a, sketch.floats({2, 3, 5, 7}))}));
}

TEST(Decompose, PlainGroupedAndDepthwiseConvolutionsAgreeWithTheirKernel) {
  for (const int64_t groups : {1, 2, 6}) {
    for (const bool channelsFirst : {false, true}) {
      SCOPED_TRACE(testing::Message() << groups << " groups, channels first: " << channelsFirst);
      Sketch sketch;
      const Expr height = anySize(1);
      Value image = channelsFirst ? sketch.transpose(sketch.floats({2, 6, height, 9}), {0, 2, 3, 1})
                                  : sketch.floats({2, height, 9, 6});
      expectAgreement(
          sketch.returning({sketch.conv(image, sketch.weight({12, 3, 2, 6 / groups}), {{2, 1}, {1, 3}, {1, 2}, groups},
                                        {sym::ceilDiv(height, 2), 9}, DataType::Float32)}));
    }
  }
}

TEST(Decompose, AttentionAgreesWithItsKernelUnderEveryMixOfMasks) {
  for (unsigned flags = 0; flags < 8; ++flags) {
    SCOPED_TRACE(flags);
    Sketch sketch;
    const Expr tokens = anySize();
    Value q = sketch.floats({2, tokens, 3, 8});
    Value k = sketch.floats({2, tokens, 3, 8});
    Value v = sketch.floats({2, tokens, 3, 5});
    Value bias = sketch.broadcast(sketch.floats({3, tokens, tokens}), {2, 3, tokens, tokens});
    // One segment is empty, and the last token is in none.
    const Expr half = sym::floorDiv(tokens, 2);
    Value segments = sketch.literal(DataType::Int32, {4}, {0, half, half, tokens - 1});
    expectAgreement(sketch.returning(
        {sketch.attention(q, k, v, (flags & 1U) != 0 ? bias : nullptr, (flags & 2U) != 0 ? segments : nullptr,
                          {.scale = 0.4F, .causal = (flags & 4U) != 0}, DataType::Float32)}));
  }
}

TEST(Decompose, AQueryThatSeesNoKeyGetsZerosAsInTheKernel) {
  Sketch sketch;
  Value q = sketch.floats({1, anySize(), 2, 8});
  const Dims scores{1, 2, anySize(), anySize()};
  Value isOdd = sketch.iota(DataType::Float32, scores, sym::mod(Expr::index(2, anySize()), 2));
  Value bias = sketch.unary(ScalarOp::Log, isOdd);
  expectAgreement(
      sketch.returning({sketch.attention(q, q, q, bias, nullptr, {.zeroMaskedRows = true}, DataType::Float32)}));
}

TEST(Decompose, NormsHaveTheirTextbookValues) {
  using Kind = ir::Norm::Kind;
  Sketch sketch;
  Value x = sketch.floats({2});
  const ir::Graph graph = sketch.returning(
      {sketch.norm(x, {Kind::Layer, {0}, 3}), sketch.norm(x, {Kind::RootMeanSquare, {0}, 20}), sketch.softmax(x)});
  const std::vector<Tensor> results = run(planOf(graph), {Tensor({2}, std::vector<float>{1, 3})});
  EXPECT_TRUE(isClose(results[0], Tensor({2}, std::vector{-0.5F, 0.5F}), 1e-6));
  EXPECT_TRUE(isClose(results[1], Tensor({2}, std::vector{0.2F, 0.6F}), 1e-6));
  EXPECT_TRUE(isClose(results[2], Tensor({2}, std::vector{0.1192029F, 0.8807971F}), 1e-6));
}

}  // namespace
}  // namespace tenon::test
