// The symbolic shapes that lowering gives, and what it learns about the inputs.
#include <gmock/gmock.h>

#include "lower/model.h"

namespace tenon::test {
namespace {

using testing::HasSubstr;

constexpr int64_t largest = std::numeric_limits<int64_t>::max();
constexpr int64_t smallest = std::numeric_limits<int64_t>::min();

TEST(Shapes, AChainOfShapeOperatorsLeavesOnlyAView) {
  Model model;
  model.input("x", "batch tokens 768").integers("zero", {0}).integers("two", {2}).integers("heads", {-1, 64});
  model.node("Shape", "x", "shape").node("Slice", "shape zero two", "front");
  model.node("Concat", "front heads", "target", {{"axis", 0}}).node("Reshape", "x target", "y");
  EXPECT_EQ(model.outputShape(), "[batch, tokens, 12, 64]");
  EXPECT_EQ(model.lower().graph.nodes.size(), 2);
}

TEST(Shapes, DimensionsShareASymbolOnlyByName) {
  const auto lowered = Model().input("a", "n ?").input("b", "? n").node("Identity", "a", "y").lower();
  EXPECT_EQ(lowered.inputSymbolCount, 3);
  EXPECT_EQ(lowered.inputs[0][0].size, lowered.inputs[1][1].size);
  EXPECT_EQ(lowered.inputs[0][1].size.name(), "a[1]");
  EXPECT_EQ(lowered.inputs[1][0].size.name(), "b[0]");
  EXPECT_EQ(lowered.inputs[0][0].reason, "");
}

TEST(Shapes, ExtremeSliceBoundsMeanTheEndsOfTheAxis) {
  Model model;
  model.input("x", "m n").integers("starts", {smallest, largest}).integers("ends", {largest, smallest});
  model.integers("steps", {1, -1}).node("Slice", "x starts ends _ steps", "y");
  EXPECT_EQ(outputShapeAt(model.lower(), {3, 5}), (Shape{3, 5}));
  EXPECT_EQ(outputShapeAt(model.lower(), {0, 0}), (Shape{0, 0}));
}

TEST(Shapes, ASizePaddedToAMultipleSplitsIntoWindowsWithoutACheck) {
  Model model;
  model.input("x", "n").integers("zero", {0}).integers("seven", {7}).integers("windows", {-1, 7});
  model.node("Shape", "x", "n").node("Mod", "n seven", "over").node("Sub", "seven over", "lack");
  model.node("Mod", "lack seven", "margin").node("Concat", "zero margin", "pads", {{"axis", 0}});
  model.node("Pad", "x pads", "padded").node("Reshape", "padded windows", "y");
  EXPECT_EQ(model.outputShape(), "[(n + 6) / 7, 7]");
  EXPECT_TRUE(all<ir::Check>(model.lower()).empty());
}

TEST(Shapes, UnrelatedDynamicSizesBroadcastEitherWay) {
  const auto lowered = Model().input("a", "m").input("b", "n").node("Add", "a b", "y").lower();
  EXPECT_EQ(outputShapeAt(lowered, {1, 4}), Shape{4});
  EXPECT_EQ(outputShapeAt(lowered, {4, 1}), Shape{4});
  EXPECT_EQ(outputShapeAt(lowered, {1, 0}), Shape{0});
  EXPECT_EQ(refusalAt(lowered, {4, 4}), "");
  EXPECT_EQ(refusalAt(lowered, {4, 3}), "node 'y' (Add): the shapes [{}] and [{}] do not broadcast");
}

TEST(Shapes, ACheckEscapesTheBracesInANodesName) {
  const auto lowered = Model().input("a", "m").input("b", "n").node("Add", "a b", "{y}").lower();
  EXPECT_THAT(refusalAt(lowered, {4, 3}), HasSubstr("node '{{y}}'"));
}

TEST(Shapes, OneMatrixOnTheRightMakesOneProductOfRankTwo) {
  const auto lowered = Model().input("x", "batch 7 8").zeros("w", {8, 16}).node("MatMul", "x w", "y").lower();
  const ir::Value product = lowered.graph.outputs[0]->inputs[0];
  EXPECT_TRUE(product->is<ir::MatMul>());
  EXPECT_EQ(sym::toString(product->shape), "[7 * batch, 16]");
  EXPECT_EQ(product->origins, std::vector<std::string>{"y"});
}

TEST(Shapes, ADeclaredOutputTypeIsHonoured) {
  const auto lowered = Model().input("x", "2").node("Relu", "x", "y").output("y", DataType::Float16).lower();
  EXPECT_EQ(lowered.graph.outputs[0]->type, DataType::Float16);
}

TEST(Shapes, NodesMayComeInAnyOrderAndUnusedOnesAreSkipped) {
  Model model;
  model.input("x", "2 3").node("Transpose", "a", "y").node("Unheard", "nothing", "b").node("Relu", "x", "a");
  EXPECT_EQ(model.output("y").outputShape(), "[3, 2]");
}

TEST(Shapes, AChainDeeperThanTheStackIsLowered) {
  Model model;
  constexpr int length = 100000;
  for (int k = length; k > 0; --k) model.node("Neg", "t" + std::to_string(k - 1), "t" + std::to_string(k));
  EXPECT_EQ(model.input("t0", "n").output("t" + std::to_string(length)).outputShape(), "[n]");
}

TEST(Learning, AConvolutionFixesTheChannelsAndBoundsTheImage) {
  Model model;
  model.input("x", "batch channels height width").zeros("w", {8, 3, 16, 16});
  const auto lowered = model.node("Conv", "x w", "y", {{"strides", Shape{16, 16}}}).lower();
  EXPECT_EQ(model.outputShape(), "[batch, 8, height / 16, width / 16]");
  EXPECT_EQ(lowered.inputSymbolCount, 3);
  EXPECT_EQ(lowered.inputs[0][1].size, 3);
  EXPECT_THAT(lowered.inputs[0][1].reason, HasSubstr("must have 3 channels"));
  EXPECT_EQ(lowered.inputs[0][2].size.range().min, 16);
  EXPECT_THAT(lowered.inputs[0][2].reason, HasSubstr("node 'y' (Conv): a window of 16"));
  EXPECT_TRUE(all<ir::Check>(lowered).empty());
}

TEST(Learning, ATableOfPositionsBoundsTheSequence) {
  Model model;
  model.input("x", "sequence 4").zeros("table", {512, 4}).integers("zero", {0});
  model.node("Shape", "x", "length", {{"end", 1}})
      .node("Slice", "table zero length", "rows")
      .node("Add", "rows x", "y");
  EXPECT_EQ(model.outputShape(), "[sequence, 4]");
  EXPECT_EQ(model.lower().inputs[0][0].size.range(), (sym::Range{0, 512}));
}

TEST(Learning, SizesThatMustBeEqualBecomeOneSymbol) {
  const auto lowered = Model().input("a", "m k").input("b", "j n").node("MatMul", "a b", "y").lower();
  EXPECT_EQ(lowered.inputSymbolCount, 3);
  EXPECT_EQ(lowered.inputs[1][0].size, lowered.inputs[0][1].size);
  EXPECT_EQ(lowered.inputs[1][0].reason, "node 'y' (MatMul): inner sizes differ: [m, k] x [j, n]");
}

TEST(Learning, ALearnedLengthLetsATensorGiveSizes) {
  const auto lowered =
      Model().input("x", "2 3").input("repeats", "?", DataType::Int64).node("Tile", "x repeats", "y").lower();
  EXPECT_EQ(lowered.inputs[1][0].size, 2);
  EXPECT_EQ(outputShapeAt(lowered, {4, 5}), (Shape{8, 15}));
}

TEST(Learning, AConditionOnAPowerOfASizeIsSolved) {
  const auto lowered = Model().input("x", "n n n").integers("to", {27}).node("Reshape", "x to", "y").lower();
  EXPECT_EQ(lowered.inputs[0][0].size.range().min, 3);
  EXPECT_EQ(lowered.graph.outputs[0]->shape, sym::Dims{27});
}

TEST(Learning, ManyInputsAreAllSettled) {
  Model model;
  model.input("t0", "? 2");
  for (int k = 1; k <= 300; ++k) {
    const std::string number = std::to_string(k);
    model.input("x" + number, "? ?")
        .node("Concat", "t" + std::to_string(k - 1) + " x" + number, "t" + number, {{"axis", 0}});
  }
  EXPECT_EQ(model.lower().inputSymbolCount, 301);
}

TEST(DataDependence, NonZeroBindsACountThatTheInputBounds) {
  const auto lowered = Model().input("x", "3 4").node("NonZero", "x", "y").lower();
  EXPECT_EQ(lowered.inputSymbolCount, 0);
  EXPECT_EQ(lowered.symbolCount, 1);
  EXPECT_EQ(lowered.graph.outputs[0]->shape[1].range(), (sym::Range{0, 12}));
}

TEST(DataDependence, AShapeFromValuesKeepsTheMeaningOfZeroAndMinusOne) {
  const auto lowered =
      Model().input("x", "2 3 4").input("to", "2", DataType::Int64).node("Reshape", "x to", "y").lower();
  EXPECT_EQ(outputShapeAt(lowered, {0, -1}), (Shape{2, 12}));
  EXPECT_EQ(outputShapeAt(lowered, {-1, 0}), (Shape{8, 3}));
  EXPECT_EQ(refusalAt(lowered, {6, 4}), "");
  EXPECT_THAT(refusalAt(lowered, {5, -1}), HasSubstr("cannot reshape"));
  EXPECT_THAT(refusalAt(lowered, {-1, -1}), HasSubstr("only one size"));
}

TEST(DataDependence, OnlyTheEntriesThatDependOnDataAreBound) {
  Model model;
  model.input("x", "batch 1").input("n", "1", DataType::Int64).node("Shape", "x", "batch", {{"end", 1}});
  const auto lowered = model.node("Concat", "batch n", "to", {{"axis", 0}}).node("Expand", "x to", "y").lower();
  EXPECT_EQ(lowered.symbolCount, 2);
  EXPECT_EQ(lowered.graph.outputs[0]->shape[0].toString(), "batch");
}

/// Squeezes the last axis of x if its size is 1, as exporters write it.
Model squeezeIfOne(const std::string& shape, const Model& otherwise) {
  Model model;
  model.input("x", shape)
      .integers("one", {1})
      .node("Shape", "x", "size", {{"start", 1}})
      .node("Equal", "size one", "c");
  return model.branches("c", "y", Model().node("Squeeze", "x one", "squeezed"), otherwise);
}

TEST(Branches, AKnownConditionLowersOneBranchInline) {
  const Model keep = Model().node("Identity", "x", "kept");
  EXPECT_EQ(squeezeIfOne("batch 1", keep).outputShape(), "[batch]");
  EXPECT_EQ(squeezeIfOne("batch 3", keep).outputShape(), "[batch, 3]");
  EXPECT_TRUE(all<ir::If>(squeezeIfOne("batch 1", keep).lower()).empty());
}

TEST(Branches, AConditionOnShapesNeedsNoBindingAndItsBranchTeachesNothing) {
  const auto lowered = squeezeIfOne("batch n", Model().node("ReduceSum", "x one", "sums", {{"keepdims", 0}})).lower();
  ASSERT_EQ(all<ir::If>(lowered).size(), 1);
  EXPECT_TRUE(all<ir::Bind>(lowered).empty());
  EXPECT_EQ(all<ir::If>(lowered)[0].condition.evaluate(Shape{5, 1}), 1);
  EXPECT_EQ(all<ir::If>(lowered)[0].condition.evaluate(Shape{5, 2}), 0);
  EXPECT_EQ(lowered.inputs[0][1].size.name(), "n");
  EXPECT_EQ(lowered.symbolCount, 2);
}

TEST(Branches, SizesOnWhichTheBranchesDifferBecomeNewSymbols) {
  Model model;
  model.input("c", "", DataType::Bool).input("x", "n 2");
  model.branches("c", "y", Model().output("x"), Model().node("Concat", "x x", "twice", {{"axis", 1}}));
  const auto lowered = model.lower();
  EXPECT_EQ(lowered.graph.outputs[0]->shape[0].toString(), "n");
  EXPECT_EQ(lowered.graph.outputs[0]->shape[1].range(), (sym::Range{2, 4}));
}

TEST(Branches, ABranchThatCanNeverSucceedIsRefusedOnlyWhenTaken) {
  Model model;
  model.input("c", "", DataType::Bool).input("x", "2 3").integers("one", {1});
  const auto lowered = model.branches("c", "y", Model().node("Squeeze", "x one", "bad"), Model().output("x")).lower();
  EXPECT_EQ(refusalAt(lowered, {0}), "");
  EXPECT_THAT(refusalAt(lowered, {1}), HasSubstr("node 'bad' (Squeeze): the axes [1] of [2, 3] must have size 1"));
}

}  // namespace
}  // namespace tenon::test
