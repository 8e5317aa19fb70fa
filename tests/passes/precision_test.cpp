// Which heavy operations read 16-bit floats.
#include "graphs.h"
#include "passes/passes.h"

namespace tenon::test {
namespace {

ir::Graph narrowed(const ir::Graph& graph, DataType type = DataType::Float16) {
  return passes::narrowOperands(graph, type, engine::evaluateConstant);
}

/// The bits in an operand of each heavy operation, those of branches and loops in braces.
std::string operandBits(const ir::Graph& graph) {
  std::string text;
  for (const auto& node : graph.nodes) {
    if (node->isHeavy()) text += std::to_string(8 * sizeOf(node->inputs[0]->type)) + " ";
    if (const auto* branches = node->as<ir::If>()) text += "{" + operandBits(*branches->whenTrue) + "} ";
    if (const auto* loop = node->as<ir::Loop>()) text += "{" + operandBits(*loop->body) + "} ";
  }
  return text;
}

struct NarrowOperands : testing::Test {
  std::string bitsFor(Value output) { return operandBits(narrowed(sketch.returning({output}))); }
  Value stream() { return sketch.plus(x, sketch.linear(sketch.normalized(x), 16)); }

  /// An If with the same body on both sides.
  Value branch(std::vector<Value> arguments, const std::function<Value(Sketch&, std::vector<Value>)>& body) {
    Sketch inner;
    std::vector<Value> inputs;
    for (Value argument : arguments) inputs.push_back(inner.floats(argument->shape));
    const auto graph = std::make_shared<ir::Graph>(inner.returning({body(inner, inputs)}));
    return sketch.branch({sym::less(anySize(), 5), graph, graph, {graph->outputs[0]->shape}}, std::move(arguments))[0];
  }

  Sketch sketch;
  Value x = sketch.floats({anySize(), 16});
};

TEST_F(NarrowOperands, CastsTheOperandsAndKeepsTheResultAndTheRestInFp32) {
  EXPECT_EQ(toString(narrowed(sketch.returning({sketch.unary(ScalarOp::Exp, sketch.linear(x, 8))}))),
            "%0 = input 0 : float32[n, 16]\n"
            "%1 = constant : float32[8, 16]\n"
            "%2 = cast %0 : float16[n, 16]\n"
            "%3 = cast %1 : float16[8, 16]\n"
            "%4 = matmul %2 %3 : float32[n, 8]\n"
            "%5 = exp %4 : float32[n, 8]\n"
            "return %5\n");
}

TEST_F(NarrowOperands, KeepsWhatReadsTheResidualStreamInFp32UntilANorm) {
  Value projected = sketch.linear(sketch.linear(stream(), 16), 16);
  EXPECT_EQ(bitsFor(sketch.linear(sketch.normalized(projected), 16)), "16 32 32 16 ");
}

TEST_F(NarrowOperands, TakesNeitherABiasNorAGateForAStream) {
  Value gate = sketch.plus(sketch.linear(x, 16), sketch.weight({16}));
  EXPECT_EQ(bitsFor(sketch.linear(sketch.binary(ScalarOp::Mul, gate, sketch.linear(x, 16)), 16)), "16 16 16 ");
}

TEST_F(NarrowOperands, LetsBFloat16ReadTheStreamAndAnyWeight) {
  const ir::Graph graph = sketch.returning({sketch.linear(stream(), 16, 1e9F)});
  EXPECT_EQ(operandBits(narrowed(graph, DataType::BFloat16)), "16 16 ");
}

TEST_F(NarrowOperands, FollowsTheStreamIntoABranchAndOutOfIt) {
  Value result = branch({stream()}, [](Sketch& inner, const auto& inputs) { return inner.linear(inputs[0], 16); });
  EXPECT_EQ(bitsFor(sketch.linear(result, 16)), "16 {32 } 32 ");
}

TEST_F(NarrowOperands, KeepsWhatALoopCarriesInFp32AndNarrowsWhatItOnlyReads) {
  Sketch inner;
  Value carried = inner.floats(x->shape);
  Value update = inner.linear(inner.floats(x->shape), 16);
  const auto body = std::make_shared<ir::Graph>(inner.returning({inner.plus(update, inner.linear(carried, 16))}));
  Value result = sketch.loop({3, 1, 3, 1, body}, {x, x})[0];
  EXPECT_EQ(bitsFor(sketch.linear(result, 16)), "{16 32 } 32 ");
}

TEST_F(NarrowOperands, KeepsHugeAndTinyWeightsInFp32) {
  Value huge = sketch.linear(x, 16, 1e5F);
  Value tiny = sketch.linear(huge, 16, 1e-5F);
  EXPECT_EQ(bitsFor(sketch.linear(tiny, 16, 6e4F)), "32 32 16 ");
}

TEST_F(NarrowOperands, JudgesAComputedWeightByItsValueEvenInABranch) {
  Value weight = sketch.binary(ScalarOp::Mul, sketch.weight({16, 16}), 1e6);
  const auto multiply = [](Sketch& inner, const auto& inputs) { return inner.product(inputs[0], inputs[1]); };
  EXPECT_EQ(bitsFor(branch({sketch.product(x, weight), weight}, multiply)), "32 {32 } ");
}

TEST_F(NarrowOperands, KeepsIndexArithmeticInFp32) {
  Value positions = sketch.cast(sketch.input(DataType::Int64, {anySize(), 1}), DataType::Float32);
  EXPECT_EQ(bitsFor(sketch.linear(positions, 16)), "32 ");
}

TEST_F(NarrowOperands, KeepsTheFp32IslandsOfA16BitModel) {
  Value half = sketch.cast(x, DataType::Float16);
  // As a Gemm is lowered: its result is FP32 until the bias has been added.
  Value wide = sketch.product(half, sketch.cast(sketch.weight({16, 16}), DataType::Float16));
  EXPECT_EQ(bitsFor(sketch.linear(wide, 16)), "16 32 ");
}

TEST(WidenOperands, ComputesInFp32AndRoundsToTheModelsType) {
  Sketch sketch;
  Value x = sketch.input(DataType::BFloat16, {4, 8});
  EXPECT_EQ(toString(passes::widenOperands(sketch.returning({sketch.matMul(x, x, DataType::BFloat16)}))),
            "%0 = input 0 : bfloat16[4, 8]\n"
            "%1 = cast %0 : float32[4, 8]\n"
            "%2 = matmul %1 %1 : float32[4, 4]\n"
            "%3 = cast %2 : bfloat16[4, 4]\n"
            "return %3\n");
}

}  // namespace
}  // namespace tenon::test
