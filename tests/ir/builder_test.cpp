// The canonical forms that the builder gives, and what it folds.
#include "expect_error.h"
#include "graphs.h"
#include "ir/query.h"

namespace tenon::test {
namespace {

TEST(Builder, SharesEqualNodesAndDropsThoseThatNothingReads) {
  Sketch sketch;
  Value x = sketch.floats({anySize(), 4});
  sketch.unary(ScalarOp::Sin, x);
  EXPECT_EQ(sketch.text(sketch.plus(sketch.unary(ScalarOp::Exp, x), sketch.unary(ScalarOp::Exp, x))),
            "%0 = input 0 : float32[n, 4]\n"
            "%1 = exp %0 : float32[n, 4]\n"
            "%2 = add %1 %1 : float32[n, 4]\n"
            "return %2\n");
}

TEST(Builder, ComposesViewsIntoOne) {
  Sketch sketch;
  Value heads = sketch.reshape(sketch.floats({anySize(), 12}), {anySize(), 3, 4});
  EXPECT_EQ(sketch.text(sketch.slice(sketch.transpose(heads, {1, 0, 2}), 2, 1, 2, 2)),
            "%0 = input 0 : float32[n, 12]\n"
            "%1 = view [i1, 4 * i0 + 2 * i2 + 1] %0 : float32[3, n, 2]\n"
            "return %1\n");
}

TEST(Builder, DropsViewsThatUndoEachOther) {
  Sketch sketch;
  Value x = sketch.floats({anySize(), 3, 4});
  Value flat = sketch.reshape(sketch.transpose(x, {2, 0, 1}), {anySize() * 12});
  EXPECT_EQ(sketch.transpose(sketch.reshape(flat, {4, anySize(), 3}), {1, 2, 0}), x);
}

TEST(Builder, MovesABroadcastAfterTheArithmetic) {
  Sketch sketch;
  Value repeated = sketch.broadcast(sketch.floats({1, 4}), {anySize(), 4});
  EXPECT_EQ(sketch.text(sketch.unary(ScalarOp::Exp, repeated)),
            "%0 = input 0 : float32[1, 4]\n"
            "%1 = exp %0 : float32[1, 4]\n"
            "%2 = view [0, i1] %1 : float32[n, 4]\n"
            "return %2\n");
}

TEST(Builder, DropsArithmeticThatChangesNothingButKeepsAProductWithZero) {
  Sketch sketch;
  Value x = sketch.floats({4});
  EXPECT_EQ(sketch.binary(ScalarOp::Div, sketch.binary(ScalarOp::Add, x, 0.0), 1.0), x);
  EXPECT_TRUE(sketch.binary(ScalarOp::Mul, x, 0.0)->isMap(ScalarOp::Mul));  // Infinity times zero is NaN.
}

TEST(Builder, DropsAWideningThatIsUndoneButKeepsARounding) {
  Sketch sketch;
  Value half = sketch.input(DataType::Float16, {4});
  Value single = sketch.floats({4});
  EXPECT_EQ(sketch.cast(sketch.cast(half, DataType::Float32), DataType::Float16), half);
  EXPECT_NE(sketch.cast(sketch.cast(single, DataType::Float16), DataType::Float32), single);
}

TEST(Builder, ComputesShapesAsFormulas) {
  Sketch sketch;
  Value shape = sketch.literal(DataType::Int64, {3}, {anySize(), 6, 8});
  Value halves = sketch.binary(ScalarOp::Div, sketch.slice(shape, 0, 1, 2), 2.0);
  Value joined = sketch.concat({halves, sketch.reduce(ScalarOp::Mul, shape, {0})}, 0);
  EXPECT_EQ(ir::elementsOf(joined), (Dims{3, 4, anySize() * 48}));
}

TEST(Builder, FoldsIntegersAsTheirTypeDoes) {
  Sketch sketch;
  Value numbers = sketch.literal(DataType::Int32, {3}, {-7, 7, INT32_MAX});
  EXPECT_EQ(ir::elementsOf(sketch.binary(ScalarOp::Div, numbers, 2.0)), (Dims{-3, 3, INT32_MAX / 2}));
  EXPECT_EQ(ir::elementsOf(sketch.binary(ScalarOp::Mod, numbers, 4.0)), (Dims{1, 3, 3}));
  EXPECT_EQ(ir::elementsOf(sketch.binary(ScalarOp::Add, numbers, 1.0)), (Dims{-6, 8, INT32_MIN}));
}

TEST(Builder, MakesAGatherAViewOnlyIfItsPositionsAreProvedInRange) {
  Sketch sketch;
  Value data = sketch.floats({10});
  const auto every = [&](int64_t step) {
    return sketch.gather(data, {sketch.iota(DataType::Int64, {4}, Expr::index(0, 4) * step)});
  };
  EXPECT_TRUE(every(3)->is<ir::View>());
  EXPECT_TRUE(every(4)->is<ir::Gather>());
}

TEST(Builder, KeepsLongIntegerArithmeticRightWithoutOneLongFormula) {
  Sketch sketch;
  Value x = sketch.iota(DataType::Int64, {anySize()}, Expr::index(0, anySize()) * 1000);
  Shape expected{0, 1000, 2000, 3000};
  for (int round = 0; round < 100; ++round) {
    x = sketch.binary(ScalarOp::Div, sketch.binary(ScalarOp::Mul, x, 30.0), 31.0);
    x = sketch.unary(ScalarOp::Abs, sketch.binary(ScalarOp::Sub, x, 5.0));
    for (int64_t& value : expected) value = std::abs(value * 30 / 31 - 5);
  }
  EXPECT_TRUE(isEqual(run(planOf(sketch.returning({x})), {}, {4})[0], Tensor({4}, expected)));
}

TEST(Verifier, NamesTheNodeThatBreaksItsRules) {
  Sketch sketch;
  sketch.setOrigins({"mixed"});
  const ir::Graph graph = sketch.returning({sketch.plus(sketch.floats({4}), sketch.input(DataType::Int32, {4}))});
  EXPECT_TRUE(failsWith([&] { ir::verify(graph); }, {"add", "'mixed'", "malformed"}));
}

}  // namespace
}  // namespace tenon::test
