// What lowering says about networks that it cannot take.
#include <random>

#include "expect_error.h"
#include "lower/model.h"
#include "lower/operators.h"

namespace tenon::test {
namespace {

testing::AssertionResult isRefused(const Model& model, std::initializer_list<std::string_view> parts) {
  return failsWith([&] { model.lower(); }, parts);
}

Model image() { return Model().input("x", "batch 3 8 8").zeros("w", {4, 3, 3, 3}); }

TEST(Errors, NameTheNodeTheRuleAndTheShapes) {
  Model model;
  model.input("x", "batch 197 768").zeros("w", {1024, 2304}).node("MatMul", "x w", "y");
  model.network.graph.nodes.back().name = "/blocks.3/attn/MatMul";
  EXPECT_TRUE(isRefused(
      model, {"node '/blocks.3/attn/MatMul' (MatMul): inner sizes differ: [batch, 197, 768] x [1024, 2304]"}));
}

TEST(Errors, ListEveryUnsupportedOperatorAtOnce) {
  Model model;
  model.input("x", "2").node("Foo", "x", "a").node("Foo", "a", "b").node("Relu", "b", "c");
  model.network.graph.nodes.back().domain = "org.example";
  model.branches("c", "y", Model().node("Bar", "x", "inner"), Model().output("x"));
  EXPECT_TRUE(isRefused(model, {"Foo (2 nodes, such as 'a')", "Bar (node 'inner')", "org.example::Relu (node 'c')"}));
}

TEST(Errors, RefuseGraphsThatAreWronglyConnected) {
  EXPECT_TRUE(isRefused(Model().node("Neg", "b", "a").node("Neg", "a", "b"), {"depends on its own output"}));
  EXPECT_TRUE(isRefused(Model().node("Neg", "ghost", "y"), {"node 'y' (Neg)", "defines the tensor 'ghost'"}));
  EXPECT_TRUE(isRefused(Model().output("ghost"), {"defines the tensor 'ghost'"}));
  EXPECT_TRUE(isRefused(image().node("Neg", "x", "y").node("Abs", "x", "y"), {"'y' is already defined"}));
  EXPECT_TRUE(isRefused(image(), {"no outputs"}));
}

TEST(Errors, RefuseInputsThatAreNotDeclaredInFull) {
  Model model = image().output("x");
  model.network.graph.inputs[0].shape.reset();
  EXPECT_TRUE(isRefused(model, {"input 'x' has no shape"}));
  EXPECT_TRUE(
      isRefused(Model().input("x", "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1").output("x"), {"17 axes", "at most 16"}));
}

TEST(Errors, RefuseTheWrongNumberOrTypeOfOperands) {
  EXPECT_TRUE(isRefused(image().node("Add", "x", "y"), {"input 1 is missing"}));
  EXPECT_TRUE(isRefused(image().node("Neg", "x x", "y"), {"2 inputs, but takes at most 1"}));
  EXPECT_TRUE(isRefused(image().node("Neg", "x", "y z"), {"2 outputs, but gives only 1"}));
  EXPECT_TRUE(isRefused(image().integers("n", {1}).node("Add", "x n", "y"), {"'n' must be float32", "is int64"}));
  EXPECT_TRUE(isRefused(image().node("Gather", "x w", "y"), {"'w' must be int32 or int64"}));
  EXPECT_TRUE(isRefused(image().node("Gemm", "x w", "y"), {"'w' must have rank 2", "[4, 3, 3, 3]"}));
}

TEST(Errors, RefuseBadAttributes) {
  EXPECT_TRUE(isRefused(image().node("Concat", "x x", "y"), {"'axis' is missing"}));
  EXPECT_TRUE(isRefused(image().node("Softmax", "x", "y", {{"axis", 4}}), {"axis 4 is out of range for rank 4"}));
  EXPECT_TRUE(isRefused(image().node("Softmax", "x", "y", {{"axis", 1.5F}}), {"'axis' must be an integer"}));
  EXPECT_TRUE(isRefused(image().node("Gelu", "x", "y", {{"approximate", "fast"}}), {"'fast'", "none, tanh"}));
  EXPECT_TRUE(isRefused(image().node("Transpose", "x", "y", {{"perm", Shape{0, 1, 1, 2}}}), {"name one twice"}));
  EXPECT_TRUE(isRefused(image().node("Conv", "x w", "y", {{"strides", Shape{0, 1}}}), {"'strides' is [0, 1]"}));
  EXPECT_TRUE(isRefused(image().node("Einsum", "x", "y", {{"equation", "ab->a"}}), {"'ab'", "[batch, 3, 8, 8]"}));
}

TEST(Errors, RefuseShapesThatCanNeverFit) {
  EXPECT_TRUE(isRefused(image().node("Add", "x w", "y"), {"[batch, 3, 8, 8] and [4, 3, 3, 3] do not broadcast"}));
  EXPECT_TRUE(
      isRefused(image().integers("to", {5, -1}).node("Reshape", "w to", "y"), {"reshape [4, 3, 3, 3] to [5, -1]"}));
  EXPECT_TRUE(isRefused(image().integers("i", {4}).node("Gather", "w i", "y"), {"index 4 is out of range"}));
  EXPECT_TRUE(isRefused(image().node("Conv", "w x", "y"), {"a window of 8 does not fit a padded size of 3"}));
}

TEST(Errors, ReportDemandsOnADimensionThatContradictEachOther) {
  Model model;
  model.input("x", "2 k").zeros("a", {3, 5}).zeros("b", {4, 5});
  model.node("MatMul", "x a", "p").node("MatMul", "x b", "q").node("Add", "p q", "y");
  EXPECT_TRUE(isRefused(model, {"node 'q' (MatMul): inner sizes differ: [2, 3] x [4, 5]"}));
}

TEST(Errors, RefuseARankThatDependsOnTheRun) {
  EXPECT_TRUE(isRefused(image().input("to", "n", DataType::Int64).node("Reshape", "x to", "y"), {"must be fixed"}));
  Model model = image().input("c", "", DataType::Bool);
  model.branches("c", "y", Model().output("x"), Model().node("Flatten", "x", "flat"));
  EXPECT_TRUE(isRefused(model, {"node 'y' (If)", "one type and rank"}));
}

/// A node of that type with arbitrary inputs and attributes.
Model arbitraryModel(const std::string& type, size_t inputCount, std::mt19937& random) {
  const auto any = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const auto number = [&] {
    return any({Shape::value_type{0}, 0L, 1L, 1L, 1L, 2L, 2L, 3L, -1L, -2L, INT64_MAX, INT64_MIN});
  };
  const auto numbers = [&] {
    Shape values(any({0, 1, 1, 2, 2, 4}));
    std::ranges::generate(values, number);
    return values;
  };

  Model model;
  std::string inputs;
  const size_t usualRank = random() % 5;
  for (size_t index = 0; index < inputCount; ++index) {
    const std::string name = "x" + std::to_string(index);
    inputs += random() % 12 == 0 ? "_ " : name + " ";
    std::string shape;
    for (size_t rank = random() % 3 == 0 ? random() % 5 : usualRank; rank > 0; --rank) {
      shape += any({"0 ", "1 ", "2 ", "2 ", "2 ", "4 ", "n ", "? "});
    }
    if (index > 0 && random() % 4 == 0) {
      model.integers(name, numbers());
    } else {
      using enum DataType;
      model.input(name, shape, any({Float32, Float32, Float32, Float32, Float32, Float16, Int64, UInt8, Bool}));
    }
  }

  Attributes attributes;
  for (const std::string& name :
       wordsOf("axis batch_dims block_size blocksize ceil_mode end group k keepdims kv_num_heads num_groups num_heads "
               "q_num_heads rotary_embedding_dim size start to")) {
    if (random() % 2 == 0) attributes[name] = number();
  }
  for (const std::string& name : wordsOf("axes dilations kernel_shape output_shape pads perm split strides")) {
    if (random() % 5 == 0) attributes[name] = numbers();
  }
  attributes["equation"] = any({"", "ij,jk", "...i,i...->...", "ii->i", "a...b", "->", ",", "ab,ba->c"});
  model.network.opsets[""] = any({9, 13, 18, 24, 29});
  return model.node(type, inputs, any({"y", "y", "y", "y z"}), attributes);
}

TEST(Errors, AnArbitraryNodeGivesAValidGraphOrAnErrorThatNamesIt) {
  std::mt19937 random(1);
  for (const lower::Family& family : lower::operatorFamilies()) {
    for (const lower::Operator& entry : family.operators) {
      const size_t mostInputs = wordsOf(std::string(entry.inputs)).size();
      for (int attempt = 0; attempt < 300; ++attempt) {
        const size_t inputCount = random() % 2 == 0 ? mostInputs : random() % (mostInputs + 1);
        const Model model = arbitraryModel(std::string(entry.name), inputCount, random);
        try {
          model.lower();
        } catch (const Error& error) {
          EXPECT_TRUE(std::string_view(error.what()).starts_with("node 'y' (")) << entry.name << ": " << error.what();
        }
      }
    }
  }
}

}  // namespace
}  // namespace tenon::test
