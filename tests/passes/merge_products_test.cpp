// Joining the products that share an input.
#include "graphs.h"
#include "passes/passes.h"

namespace tenon::test {
namespace {

TEST(MergeProducts, JoinsThreeWithAndWithoutBiasesAndKeepsTheirResults) {
  Sketch sketch;
  Value x = sketch.floats({anySize() * 2, 12});
  Value split = sketch.reshape(sketch.linear(x, 8), {anySize(), 2, 8});
  const ir::Graph before = sketch.returning({sketch.plus(split, sketch.weight({8})), sketch.linear(x, 16),
                                             sketch.plus(sketch.linear(x, 8), sketch.weight({8}))});
  const ir::Graph after = passes::mergeProducts(before);
  ASSERT_EQ(nodesOf<ir::MatMul>(after).size(), 1);
  EXPECT_EQ(toString(nodesOf<ir::MatMul>(after)[0]->shape), "[2 * n, 32]");
  const std::vector<Tensor> expected = run(planOf(before), noiseFor(before, {3}), {3});
  const std::vector<Tensor> actual = run(planOf(after), noiseFor(after, {3}), {3});
  for (size_t k = 0; k < expected.size(); ++k) EXPECT_TRUE(isClose(actual[k], expected[k], 1e-5)) << k;
}

TEST(MergeProducts, LeavesAPairAndSiblingsThatAreMisalignedOrNotConstant) {
  Sketch sketch;
  Value x = sketch.floats({anySize(), 12});
  const ir::Graph graph = sketch.returning(
      {sketch.linear(x, 8), sketch.linear(x, 8), sketch.linear(x, 6), sketch.product(x, sketch.floats({8, 12}))});
  EXPECT_EQ(toString(passes::mergeProducts(graph)), toString(graph));
}

TEST(MergeProducts, KeepsEachSiblingsResultType) {
  Sketch sketch;
  Value x = sketch.input(DataType::Float16, {anySize(), 16});
  const auto sibling = [&](DataType type) {
    return sketch.matMul(x, sketch.cast(sketch.weight({8, 16}), DataType::Float16), type);
  };
  const ir::Graph graph = passes::mergeProducts(
      sketch.returning({sibling(DataType::Float16), sibling(DataType::Float32), sibling(DataType::Float16)}));
  EXPECT_EQ(graph.outputs[0]->type, DataType::Float16);
  EXPECT_EQ(graph.outputs[1]->type, DataType::Float32);
}

}  // namespace
}  // namespace tenon::test
