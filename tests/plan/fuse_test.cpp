// Which kernels a graph becomes, and in which order.
#include "engine/networks.h"
#include "graphs.h"

namespace tenon::test {
namespace {

std::string kernelsOf(const plan::Plan& plan) {
  std::string kinds;
  for (const plan::Step& step : plan.stages.at(0).steps) kinds.append(kinds.empty() ? "" : " ").append(kindOf(step));
  return kinds;
}

/// What a GPU asks of the passes, for the kernels that the CPU has.
plan::Target demandingTarget() {
  plan::Target target = cpuTarget();
  target.narrowFloats = true;
  target.mergeProducts = true;
  target.operandAlignment = 16;
  return target;
}

struct Fuse : testing::Test {
  std::string kernelsFor(std::vector<Value> outputs) { return kernelsOf(planOf(sketch.returning(std::move(outputs)))); }

  Sketch sketch;
  Value x = sketch.floats({anySize(), 32});
};

TEST_F(Fuse, ArithmeticAndViewsAreOneKernel) {
  Value turned = sketch.transpose(sketch.plus(sketch.unary(ScalarOp::Exp, x), sketch.weight({32})), {1, 0});
  EXPECT_EQ(kernelsFor({sketch.unary(ScalarOp::Tanh, sketch.slice(turned, 0, 1, 8, 2))}), "pointwise");
}

TEST_F(Fuse, ANormIsOneKernelWithWhatComesBeforeAndAfterIt) {
  Value sum = sketch.plus(x, sketch.floats(x->shape));
  EXPECT_EQ(kernelsFor({sum, sketch.plus(sketch.normalized(sum), sketch.weight({32}))}), "reduction");
}

TEST_F(Fuse, ABiasAnActivationAndAResidualAreTheEpilogueOfTheirProduct) {
  Value biased = sketch.plus(sketch.linear(x, 32), sketch.weight({32}));
  Value gated = sketch.binary(ScalarOp::Mul, biased, sketch.unary(ScalarOp::Sigmoid, biased));
  EXPECT_EQ(kernelsFor({sketch.normalized(sketch.plus(gated, x))}), "matmul reduction");
}

TEST_F(Fuse, AValueThatIsBroadcastIsComputedOnce) {
  EXPECT_EQ(kernelsFor({sketch.plus(x, sketch.unary(ScalarOp::Exp, sketch.floats({32})))}), "pointwise pointwise");
}

TEST_F(Fuse, ArithmeticOnWeightsIsDoneAtLoad) {
  const plan::Plan plan = planOf(sketch.returning({sketch.plus(x, sketch.softmax(sketch.weight({1, 32})))}));
  EXPECT_EQ(kernelsOf(plan), "pointwise");
  EXPECT_EQ(plan.preparation.size(), 1);
}

TEST_F(Fuse, EachConstantIsPreparedBeforeThoseThatReadIt) {
  Value grid =
      sketch.cast(sketch.iota(DataType::Int64, {100, 2}, Expr::index(0, 100) + Expr::index(1, 2)), DataType::Float32);
  Value rows = sketch.unary(ScalarOp::Neg, sketch.reduce(ScalarOp::Add, grid, {1}));
  Value least = sketch.reduce(ScalarOp::Min, sketch.transpose(sketch.reshape(rows, {10, 10}), {1, 0}), {0, 1});
  std::vector<float> expected;
  for (int row = 0; row < 100; ++row) expected.push_back(static_cast<float>(199 - (2 * row + 1)));
  const ir::Graph graph = sketch.returning({sketch.binary(ScalarOp::Sub, rows, least)});
  EXPECT_TRUE(isEqual(run(planOf(graph), noiseFor(graph, {1}), {1})[0], Tensor({100, 1}, expected)));
}

TEST_F(Fuse, NothingIsReadFromAnEmptyInputThroughItsFirstRow) {
  Value first = sketch.slice(x, 0, 0, sym::min(anySize(), 1));
  Value power = sketch.unary(ScalarOp::Exp, first);
  const ir::Graph graph =
      sketch.returning({sketch.reduce(ScalarOp::Add, first, {0}), sketch.transpose(power, {1, 0}), power});
  EXPECT_TRUE(isEqual(run(planOf(graph), noiseFor(graph, {0}), {0})[0], Tensor(DataType::Float32, {1, 32})));
}

TEST_F(Fuse, ALongChainOfShufflesGivesThePermutationThatItSpells) {
  const Tensor input = noise({3, 32}, 1);
  std::vector<float> expected(input.values<float>().begin(), input.values<float>().end());
  Value y = x;
  for (int round = 0; round < 60; ++round) {
    const int64_t columns = 2 << round % 3;
    Value grid = sketch.reshape(y, {anySize() * (32 / columns), columns});
    y = sketch.reshape(sketch.transpose(grid, {1, 0}), x->shape);
    const std::vector<float> before = expected;
    for (int64_t k = 0; k < 96; ++k) expected[k % columns * (96 / columns) + k / columns] = before[k];
  }
  EXPECT_TRUE(isEqual(run(planOf(sketch.returning({y})), {input}, {3})[0], Tensor({3, 32}, expected)));
}

TEST_F(Fuse, AChainOfFiftyThousandNodesRunsWithoutDeepRecursion) {
  Value y = x;
  for (int count = 0; count < 50'000; ++count) y = sketch.binary(ScalarOp::Add, y, 1.0);
  const Tensor result = run(planOf(sketch.returning({y})), {Tensor(DataType::Float32, {1, 32})}, {1})[0];
  EXPECT_TRUE(isEqual(result, Tensor({1, 32}, std::vector<float>(32, 50'000))));
}

TEST_F(Fuse, OperandsAreCopiedOnlyToMeetTheTargetsAlignment) {
  Value odd = sketch.slice(x, 1, 1, 7);
  const ir::Graph graph = sketch.returning({sketch.linear(odd, 5), sketch.linear(sketch.slice(x, 1, 4, 7), 5)});
  const plan::Plan plain = planOf(graph);
  const plan::Plan aligned = planOf(graph, demandingTarget());
  EXPECT_EQ(kernelsOf(plain), "matmul matmul");
  EXPECT_EQ(kernelsOf(aligned), "pointwise matmul matmul");
  for (const plan::Step& step : aligned.stages[0].steps) {
    for (const plan::Operand& operand : step.operands) {
      EXPECT_TRUE(provablyMultiple(operand.offset, 4) && provablyMultiple(operand.strides[1], 4)) << toString(step);
    }
  }
  for (size_t k = 0; k < 2; ++k) {
    const std::vector<Tensor> inputs = noiseFor(graph, {9});
    EXPECT_TRUE(isClose(run(aligned, inputs, {9})[k], run(plain, inputs, {9})[k], 1e-5));
  }
}

TEST(Plan, AnEncoderLayerIsFourKernelsOnceItsProductsAreMerged) {
  const ir::Graph graph = lower::lower(encoder(), engine::evaluateConstant).graph;
  const plan::Plan merged = planOf(graph, demandingTarget());
  EXPECT_EQ(kernelsOf(merged), "reduction matmul attention matmul reduction matmul attention matmul");
  const std::vector<Tensor> inputs = noiseFor(graph, {2, 9});
  EXPECT_TRUE(isClose(run(merged, inputs, {2, 9})[0], run(planOf(graph), inputs, {2, 9})[0]));
}

TEST(Plan, ALongChainOfCropsKeepsAShortFormulaForItsSize) {
  Model model;
  model.input("x0", "n").integers("start", {1}).integers("end", {-1});
  for (int count = 0; count < 40; ++count)
    model.node("Slice", fmt::format("x{} start end", count), fmt::format("x{}", count + 1));
  const Expr size = model.lower().graph.outputs[0]->shape[0];
  EXPECT_EQ(size, sym::max(anySize() - 80, 0)) << size.toString();
}

}  // namespace
}  // namespace tenon::test
