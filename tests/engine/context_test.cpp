// Running an engine on the caller's memory and streams.
#include <algorithm>
#include <thread>

#include "engine/networks.h"
#include "engine/on_device.h"
#include "expect_error.h"
#include "scratch_folder.h"

namespace tenon::test {
namespace {

TENON_ON_EVERY_DEVICE(Running);

/// A shape is run directly, then recorded, and from then on replayed.
constexpr unsigned repeats = 5;

Network positives() {
  return Model()
      .input("x", "n")
      .zeros("zero", {})
      .node("Greater", "x zero", "mask")
      .node("NonZero", "mask", "y")
      .network;
}

TEST_P(Running, FollowsShapesAndAddressesThatChangeBetweenRepeatedRuns) {
  const Perceptron model;
  Context context = build(model.network()).createContext();
  const Stream stream(GetParam());
  // Nothing is freed, so no address comes twice. The larger shapes move the working memory under the smaller ones.
  std::vector<DeviceBuffer> buffers;
  unsigned seed = 0;
  for (const int64_t rows : {3, 40, 3, 1, 500, 40, 3}) {
    context.setInputShape("x", {2, rows, 64});
    ASSERT_EQ(context.shape("y"), (Shape{2, rows, 64}));
    for (unsigned repeat = 0; repeat < repeats; ++repeat) {
      const Tensor x = noise({2, rows, 64}, ++seed);
      context.setAddress("x", buffers.emplace_back(upload(x)).data());
      context.setAddress("y", buffers.emplace_back(GetParam(), x.byteSize()).data());
      context.enqueue(stream.handle());
      context.synchronize(stream.handle());
      ASSERT_TRUE(isClose(download(buffers.back(), x.shape()), model.expected(x))) << rows << " rows, run " << repeat;
    }
  }
}

TEST_P(Running, ReadsNewContentsAtTheSameAddressesAndWritesNothingPastTheOutput) {
  const Perceptron model;
  Context context = build(model.network()).createContext();
  const Tensor before = noise({200, 64}, 1);
  DeviceBuffer in = upload(before);
  const DeviceBuffer out = upload(before);
  context.setAddress("x", in.data());
  context.setAddress("y", out.data());
  for (unsigned run = 0; run < 2 * repeats; ++run) {
    const Tensor x = noise({1, run % 2 == 0 ? 5 : 37, 64}, run);
    in.upload(x.data(), x.byteSize());
    context.setInputShape("x", x.shape());
    context.enqueue();
    context.synchronize();
    ASSERT_TRUE(isClose(download(out, x.shape()), model.expected(x))) << run;
  }
  const Tensor after = download(out, before.shape());
  EXPECT_TRUE(std::ranges::equal(after.values<float>().last(163UL * 64), before.values<float>().last(163UL * 64)));
}

TEST_P(Running, KeepsRunsApartThatAreEnqueuedWithoutWaiting) {
  const Perceptron model;
  Context context = build(model.network()).createContext();
  const Stream stream(GetParam());
  // Each run reads what the one before it wrote.
  std::vector<Tensor> expected{noise({1, 20, 64}, 1, 0.1F)};
  std::vector<DeviceBuffer> buffers{upload(expected[0])};
  for (unsigned run = 0; run < repeats + 2; ++run) {
    expected.push_back(model.expected(expected.back()));
    buffers.emplace_back(GetParam(), expected[0].byteSize());
  }
  context.setInputShape("x", expected[0].shape());
  for (size_t run = 1; run < buffers.size(); ++run) {
    context.setAddress("x", buffers[run - 1].data());
    context.setAddress("y", buffers[run].data());
    context.enqueue(stream.handle());
  }
  context.synchronize(stream.handle());
  for (size_t run = 0; run < buffers.size(); ++run)
    EXPECT_TRUE(isClose(download(buffers[run], expected[run].shape()), expected[run], 1e-3)) << run;
}

TEST_P(Running, AddsToAResidualStreamOnceAtAnyWidth) {
  for (const int64_t width : {12, 27, 100}) {
    Tensor identity(DataType::Float32, {width, width});
    for (int64_t k = 0; k < width; ++k) identity.mutableValues<float>()[k * width + k] = 1;
    Model model;
    model.input("x", "n " + std::to_string(width))
        .weight("identity", identity)
        .weight("one", Tensor({}, std::vector{1.0F}))
        .node("MatMul", "x identity", "stream")
        .node("MatMul", "stream identity", "inner")
        .node("MatMul", "inner identity", "update")
        .node("Add", "update one", "biased")
        .node("Add", "biased stream", "sum")
        .node("MatMul", "sum identity", "y");
    const Tensor x = noise({5, width}, 1);
    std::vector<float> expected;
    for (const float value : x.values<float>()) expected.push_back(2 * value + 1);
    EXPECT_TRUE(isClose(build(model.network).run({{"x", x}}).at("y"), Tensor(x.shape(), expected))) << width;
  }
}

TEST_P(Running, StaysRightThroughMoreShapesThanItRemembers) {
  const Perceptron model;
  Context context = build(model.network()).createContext();
  for (unsigned run = 0; run < 300; ++run) {
    const Tensor x = noise({1, 1 + run / 3 % 50, 64}, run);
    ASSERT_TRUE(isClose(context.run({{"x", x}}).at("y"), model.expected(x))) << run;
  }
}

TEST_P(Running, GivesTheSameBitsWithAndWithoutGraphsAndDependentLaunch) {
  const ScratchFolder folder;
  for (const Precision precision : {Precision::Float32, Precision::Float16}) {
    const Engine built = Engine::build(encoder(), {.precision = precision, .optimizationLevel = 1}, options());
    built.save(folder / "engine");
    for (unsigned switches = 0; switches < 4; ++switches) {
      RuntimeOptions chosen = options();
      chosen.cudaGraphs = (switches & 1U) != 0;
      chosen.dependentLaunch = (switches & 2U) != 0;
      Context context = Engine::load(folder / "engine", chosen).createContext();
      for (unsigned run = 0; run < 2 * repeats; ++run) {
        const Tensors inputs{{"x", noise({2, run % 2 == 0 ? 17 : 150, 128}, run)}};
        ASSERT_TRUE(isEqual(context.run(inputs).at("y"), built.run(inputs).at("y"))) << switches << ", run " << run;
      }
    }
  }
}

TEST_P(Running, ListsAndTimesItsKernelsAndStillLeavesTheRightResult) {
  const Perceptron model;
  Context context = build(model.network()).createContext();
  const Tensor x = noise({2, 8, 64}, 1);
  context.setInputShape("x", x.shape());
  const std::vector<KernelInfo> listed = context.kernels();
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[0].kind, "matmul");
  EXPECT_EQ(listed[0].problem, "16x128x64 float32");
  EXPECT_EQ(listed[0].flops, 2 * 16 * 128 * 64);
  EXPECT_GE(context.workingBytes(), sizeof(float) * 16 * 128);

  const DeviceBuffer in = upload(x);
  const DeviceBuffer out(GetParam(), x.byteSize());
  const Stream stream(GetParam());
  context.setAddress("x", in.data());
  context.setAddress("y", out.data());
  const std::vector<KernelInfo> timed = context.profile(stream.handle());
  context.synchronize(stream.handle());
  ASSERT_EQ(timed.size(), 2);
  EXPECT_GT(timed[0].milliseconds, 0);
  EXPECT_TRUE(isClose(download(out, x.shape()), model.expected(x)));
}

TEST_P(Running, RefusesAMisalignedAddressAndOneWithTooLittleRoom) {
  Context context = build(Perceptron().network()).createContext();
  const DeviceBuffer buffer(GetParam(), 1024);
  EXPECT_TRUE(failsWith([&] { context.setAddress("x", static_cast<char*>(buffer.data()) + 2); }, {"multiple of"}));
  EXPECT_TRUE(failsWith([&] { context.setAddress("z", buffer.data()); }, {"no tensor 'z'", "'x'", "'y'"}));
  context.setInputShape("x", {1, 5, 64});
  context.setAddress("x", buffer.data(), buffer.size());
  EXPECT_TRUE(failsWith([&] { context.enqueue(); }, {"'x' has 1280 bytes", "room for 1024"}));
}

TEST_P(Running, FindsASizeThatDependsOnDataInItsOwnMemory) {
  Context context = build(positives()).createContext();
  for (int64_t run = 0; run < 40; ++run) {
    std::vector<float> x(100, -1);
    Shape expected;
    for (int64_t k = 0; k < run % 4 * 9; ++k) x[expected.emplace_back(run + 2 * k)] = 1;
    const DeviceBuffer in = upload(Tensor({100}, x));
    context.setInputShape("x", {100});
    context.setAddress("x", in.data());
    if (run == 0) {
      EXPECT_EQ(context.shape("y"), (Shape{1, -1}));
    }
    context.enqueue();
    context.synchronize();
    const Shape shape{1, std::ssize(expected)};
    EXPECT_EQ(context.shape("y"), shape);
    EXPECT_NE(context.address("y"), nullptr);
    ASSERT_TRUE(isEqual(context.run({{"x", Tensor({100}, x)}}).at("y"), Tensor(shape, expected))) << run;
  }
  context.setInputShape("x", {7});
  EXPECT_EQ(context.shape("y"), (Shape{1, -1}));
}

TEST_P(Running, WritesAnOutputOfUnknownSizeOnlyWithinAGivenCapacity) {
  Context context = build(positives()).createContext();
  const DeviceBuffer in = upload(Tensor({5}, std::vector<float>{1, 0, 2, -1, 3}));
  const DeviceBuffer out = upload(Tensor({4}, Shape{9, 9, 9, 9}));
  context.setInputShape("x", {5});
  context.setAddress("x", in.data());
  context.setAddress("y", out.data());
  EXPECT_TRUE(failsWith([&] { context.enqueue(); }, {"'y' depends on data", "capacity"}));
  context.setAddress("y", out.data(), 16);
  EXPECT_TRUE(failsWith([&] { context.enqueue(); }, {"'y' needs 24 bytes", "room for 16"}));
  context.setAddress("y", out.data(), 24);
  context.enqueue();
  context.synchronize();
  EXPECT_EQ(context.shape("y"), (Shape{1, 3}));
  EXPECT_EQ(context.address("y"), out.data());
  EXPECT_TRUE(isEqual(download(out, {4}, DataType::Int64), Tensor({4}, Shape{0, 2, 4, 9})));
}

TEST_P(Running, TakesTheBranchThatEachRunsDataPicks) {
  Model model;
  model.input("x", "n").input("twice", "", DataType::Bool);
  model.branches("twice", "picked", Model().node("Concat", "x x", "long", {{"axis", 0}}),
                 Model().node("Neg", "x", "short"));
  Context context = build(model.node("Add", "picked picked", "y").network).createContext();
  for (unsigned run = 0; run < 3 * repeats; ++run) {
    const bool twice = run % 3 == 0;
    const auto a = static_cast<float>(run);
    const Tensors inputs{{"x", Tensor({2}, std::vector{a, 1.0F})}, {"twice", Tensor({}, std::vector{twice})}};
    const auto expected = twice ? std::vector{2 * a, 2.0F, 2 * a, 2.0F} : std::vector{-2 * a, -2.0F};
    ASSERT_TRUE(isEqual(context.run(inputs).at("y"), Tensor({std::ssize(expected)}, expected))) << run;
  }
}

TEST_P(Running, ReportsAnIndexOutOfRangeOnceAndCarriesOn) {
  Model model;
  model.input("at", "n", DataType::Int64).integers("table", {10, 20, 30}).node("Gather", "table at", "y");
  model.network.graph.nodes.back().name = "lookup";
  Context context = build(model.network).createContext();
  for (const int64_t wrong : {int64_t{3}, int64_t{-4}, int64_t{1} << 40, INT64_MIN, INT64_MAX}) {
    EXPECT_TRUE(failsWith([&] { context.run({{"at", Tensor({2}, Shape{0, wrong})}}); }, {"out of range", "'lookup'"}));
    EXPECT_TRUE(isEqual(context.run({{"at", Tensor({2}, Shape{-3, 2})}}).at("y"), Tensor({2}, Shape{10, 30})));
  }
}

TEST_P(Running, EightThreadsShareAnEngine) {
  const Perceptron model;
  const Engine engine = build(model.network());
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Context context = engine.createContext();
      for (unsigned run = 0; run < 6 * repeats; ++run) {
        const Tensor x = noise({1 + run / repeats % 3, 11 + 9 * thread, 64}, thread * 100 + run);
        EXPECT_NO_THROW(EXPECT_TRUE(isClose(context.run({{"x", x}}).at("y"), model.expected(x))));
      }
    });
  }
}

TEST_P(Running, AnEngineOutlivesItsNetworkAndAContextItsEngineAndItsFile) {
  const Tensor x = noise({1, 4, 64}, 1);
  const Tensor expected = Perceptron().expected(x);
  std::vector<Context> contexts;
  {
    const ScratchFolder folder;
    Perceptron model;
    model.network().save(folder / "model.onnx");
    const Engine engine = build(model.network());
    for (Tensor* weight : {&model.up, &model.bias, &model.down}) std::ranges::fill(weight->mutableValues<float>(), 0);
    engine.save(folder / "engine");
    contexts.push_back(engine.createContext());
    contexts.push_back(Engine::load(folder / "engine", options()).createContext());
    contexts.push_back(build(Network::load(folder / "model.onnx")).createContext());
  }
  for (Context& context : contexts) EXPECT_TRUE(isClose(context.run({{"x", x}}).at("y"), expected));
}

}  // namespace
}  // namespace tenon::test
