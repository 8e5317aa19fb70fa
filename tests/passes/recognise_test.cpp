// Finding norms and attention, and leaving what only resembles them.
#include "graphs.h"
#include "passes/passes.h"

namespace tenon::test {
namespace {

Value mean(Sketch& sketch, Value x, size_t axis, double count = 8) {
  return sketch.binary(ScalarOp::Div, sketch.reduce(ScalarOp::Add, x, {axis}), count);
}

Value deviation(Sketch& sketch, Value x, double count = 8) {
  Value variance = mean(sketch, sketch.binary(ScalarOp::Mul, x, x), 1, count);
  return sketch.unary(ScalarOp::Sqrt, sketch.binary(ScalarOp::Add, variance, 0.25));
}

TEST(RecogniseNorms, FindsALayerNorm) {
  Sketch sketch;
  Value x = sketch.floats({anySize(), 8});
  Value centered = sketch.binary(ScalarOp::Sub, x, mean(sketch, x, 1));
  Value y = sketch.binary(ScalarOp::Div, centered, deviation(sketch, centered));
  EXPECT_EQ(toString(passes::recogniseNorms(sketch.returning({y}))),
            "%0 = input 0 : float32[n, 8]\n"
            "%1 = norm layer [1] epsilon 0.25 %0 : float32[n, 8]\n"
            "return %1\n");
}

TEST(RecogniseNorms, FindsAnRmsNormThatMultipliesByAReciprocal) {
  Sketch sketch;
  Value x = sketch.floats({anySize(), 8});
  Value spread = deviation(sketch, x);
  Value y = sketch.binary(ScalarOp::Mul, x, sketch.binary(ScalarOp::Div, sketch.fillLike(spread, 1), spread));
  EXPECT_EQ(toString(passes::recogniseNorms(sketch.returning({y}))),
            "%0 = input 0 : float32[n, 8]\n"
            "%1 = norm rms [1] epsilon 0.25 %0 : float32[n, 8]\n"
            "return %1\n");
}

TEST(RecogniseNorms, LeavesAnUnbiasedVariance) {
  Sketch sketch;
  Value x = sketch.floats({anySize(), 8});
  const ir::Graph graph = sketch.returning({sketch.binary(ScalarOp::Div, x, deviation(sketch, x, 7))});
  EXPECT_EQ(toString(passes::recogniseNorms(graph)), toString(graph));
}

TEST(RecogniseNorms, KeepsACenteringAlongAnotherAxis) {
  Sketch sketch;
  Value x = sketch.floats({8, 8});
  Value centered = sketch.binary(ScalarOp::Sub, x, mean(sketch, x, 0));
  const ir::Graph graph =
      passes::recogniseNorms(sketch.returning({sketch.binary(ScalarOp::Div, centered, deviation(sketch, centered))}));
  EXPECT_EQ(toString(graph.outputs[0]->primitive), "norm rms [1] epsilon 0.25");
  EXPECT_TRUE(graph.outputs[0]->inputs[0]->isMap(ScalarOp::Sub));
}

/// Inputs in the layout of Attention, and their scores as exporters compute them.
struct RecogniseAttention : testing::Test {
  Value heads(Value x) { return sketch.transpose(x, {0, 2, 1, 3}); }
  Value mix(Value weights) { return heads(sketch.product(weights, sketch.transpose(v, {0, 2, 3, 1}))); }
  ir::Graph recognised(std::vector<Value> outputs) {
    return passes::recogniseAttention(sketch.returning(std::move(outputs)));
  }

  Sketch sketch;
  Value q = sketch.floats({2, anySize(), 3, 8});
  Value k = sketch.floats({2, 5, 3, 8});
  Value v = sketch.floats({2, 5, 3, 4});
  Value scores = sketch.product(heads(q), heads(k));
};

TEST_F(RecogniseAttention, GathersTheScalesOfQueriesAndScores) {
  Value scaled = sketch.product(heads(sketch.binary(ScalarOp::Mul, q, 0.5)), heads(k));
  EXPECT_EQ(toString(recognised({mix(sketch.softmax(sketch.binary(ScalarOp::Div, scaled, 4.0)))})),
            "%0 = input 0 : float32[2, n, 3, 8]\n"
            "%1 = input 1 : float32[2, 5, 3, 8]\n"
            "%2 = input 2 : float32[2, 5, 3, 4]\n"
            "%3 = attention scale 0.125 %0 %1 %2 : float32[2, n, 3, 4]\n"
            "return %3\n");
}

TEST_F(RecogniseAttention, JoinsAScaledBiasAndAMaskWithoutChangingTheResult) {
  Value biased = sketch.binary(ScalarOp::Mul, sketch.plus(scores, sketch.floats({3, 1, 5})), 2.0);
  Value visible = sketch.iota(DataType::Bool, scores->shape, sym::less(Expr::index(3, 5), 3));
  Value masked = sketch.map(ScalarOp::Select, {visible, biased, sketch.fillLike(biased, -HUGE_VAL)});
  Value weights = sketch.softmax(masked);
  Value y = mix(weights);
  // Probabilities that are returned keep their product apart, which makes it the reference.
  Value other = sketch.softmax(sketch.binary(ScalarOp::Max, masked, -1e4));
  const ir::Graph graph = recognised({y, mix(other), other});
  ASSERT_EQ(nodesOf<ir::Attention>(graph).size(), 1);
  EXPECT_EQ(toString(graph.outputs[0]->primitive), "attention scale 2 biased");
  const std::vector<Tensor> results = run(planOf(graph), noiseFor(graph, {7}), {7});
  EXPECT_TRUE(isClose(results[0], results[1], 1e-5));
}

TEST_F(RecogniseAttention, LeavesProbabilitiesThatAreReadElsewhere) {
  Value weights = sketch.softmax(scores);
  EXPECT_TRUE(nodesOf<ir::Attention>(recognised({mix(weights), weights})).empty());
}

TEST_F(RecogniseAttention, LeavesASoftmaxOverTheQueries) {
  EXPECT_TRUE(nodesOf<ir::Attention>(recognised({mix(sketch.norm(scores, {ir::Norm::Kind::Softmax, {2}}))})).empty());
}

TEST_F(RecogniseAttention, LeavesAMaskWhoseValueStillCounts) {
  Value visible = sketch.input(DataType::Bool, scores->shape);
  Value masked = sketch.map(ScalarOp::Select, {visible, scores, sketch.fillLike(scores, -5)});
  EXPECT_TRUE(nodesOf<ir::Attention>(recognised({mix(sketch.softmax(masked))})).empty());
}

}  // namespace
}  // namespace tenon::test
