// The shapes that an engine takes, and what it says of those that it refuses.
#include "engine/networks.h"
#include "engine/on_device.h"
#include "expect_error.h"

namespace tenon::test {
namespace {

TENON_ON_EVERY_DEVICE(Profiles);

Profile between(const Shape& min, const Shape& opt, const Shape& max) {
  return {{{"x", min}}, {{"x", opt}}, {{"x", max}}};
}

TEST_P(Profiles, EachAllowsItsOwnShapesUpToTheLimits) {
  const Perceptron model;
  const std::vector profiles{between({1, 2, 64}, {1, 4, 64}, {2, 8, 64}), between({3, 1, 64}, {4, 9, 64}, {8, 40, 64})};
  const Engine engine = build(model.network(), profiles);
  for (size_t index = 0; index < profiles.size(); ++index) {
    Context context = engine.createContext(index);
    EXPECT_EQ(engine.typicalShapes(index), profiles[index].opt);
    for (const Shapes& shapes : {profiles[index].min, profiles[index].opt, profiles[index].max}) {
      const Tensor x = noise(shapes.at("x"), 1);
      EXPECT_TRUE(isClose(context.run({{"x", x}}).at("y"), model.expected(x)));
    }
  }
}

TEST_P(Profiles, AShapeOutsideIsRefusedWithTheLimitAndLeavesTheLastOneSet) {
  const Engine engine = build(Perceptron().network(), {between({1, 2, 64}, {1, 4, 64}, {2, 8, 64})});
  Context context = engine.createContext();
  context.setInputShape("x", {2, 3, 64});
  EXPECT_TRUE(failsWith(
      [&] {
        context.setInputShape("x", {3, 8, 64});
      },
      {"input 'x' has shape [3, 8, 64]", "profile 0 allows at most [2, 8, 64]", "--maxShapes"}));
  EXPECT_TRUE(failsWith([&] { context.setInputShape("x", {1, 1, 64}); }, {"at least [1, 2, 64]", "--minShapes"}));
  EXPECT_EQ(context.shape("y"), (Shape{2, 3, 64}));
  EXPECT_TRUE(failsWith([&] { engine.createContext(1); }, {"no profile 1"}));
}

TEST_P(Profiles, OneThatContradictsItselfOrTheModelIsRefused) {
  const auto building = [](const Profile& profile) { return [=] { build(Perceptron().network(), {profile}); }; };
  EXPECT_TRUE(failsWith(building(between({1, 1, 64}, {4, 4, 64}, {2, 8, 64})), {"opt shapes", "at most [2, 8, 64]"}));
  EXPECT_TRUE(failsWith(building({.max = {{"x", {2, 8, 32}}}}), {"max shapes", "[batch, rows, 64]"}));
  EXPECT_TRUE(failsWith(building({.min = {{"x", {2, 8}}}}), {"min shapes", "[2, 8]"}));
  EXPECT_TRUE(failsWith(building({.opt = {{"z", {1}}}}), {"no input 'z'", "'x'"}));
}

TEST_P(Profiles, WithNoneAnyShapeThatTheModelAllowsIsTaken) {
  const Perceptron model;
  Context context = build(model.network()).createContext();
  for (const Shape& shape : {Shape{1, 1, 64}, {0, 5, 64}, {3, 0, 64}, {7, 300, 64}}) {
    const Tensor x = noise(shape, 1);
    EXPECT_TRUE(isClose(context.run({{"x", x}}).at("y"), model.expected(x)));
  }
  EXPECT_TRUE(failsWith([&] { context.setInputShape("x", {1, 2, 63}); }, {"[1, 2, 63]", "[batch, rows, 64]"}));
  EXPECT_TRUE(failsWith([&] { context.setInputShape("x", {-1, 2, 64}); }, {"batch at least 0"}));
}

TEST_P(Profiles, DimensionsOfOneNameMustBeEqual) {
  Context context = build(Model().input("a", "n").input("b", "n").node("Add", "a b", "y").network).createContext();
  EXPECT_TRUE(failsWith(
      [&] {
        context.run({{"a", noise({2}, 1)}, {"b", noise({3}, 2)}});
      },
      {"'a'", "'b'", "'n' must be the same in both, not 2 and 3"}));
}

TEST_P(Profiles, AWrongNameTypeOrMissingInputIsRefused) {
  Context context = build(Perceptron().network()).createContext();
  EXPECT_TRUE(failsWith([&] { context.run({{"z", noise({1, 1, 64}, 1)}}); }, {"no input 'z'", "'x'"}));
  EXPECT_TRUE(failsWith([&] { context.run({{"x", Tensor(DataType::Int32, {1, 1, 64})}}); }, {"int32", "float32"}));
  EXPECT_TRUE(failsWith([&] { context.run({}); }, {"'x' is missing"}));
  EXPECT_TRUE(failsWith([&] { context.enqueue(); }, {"'x'", "has not been set"}));
  context.setInputShape("x", {1, 1, 64});
  EXPECT_TRUE(failsWith([&] { context.enqueue(); }, {"'x' has no address"}));
}

}  // namespace
}  // namespace tenon::test
