// Building, saving and loading engines, and the timing cache.
#include "engine/networks.h"
#include "engine/on_device.h"
#include "expect_error.h"
#include "scratch_folder.h"

namespace tenon::test {
namespace {

TENON_ON_EVERY_DEVICE(EngineFile);

TEST_P(EngineFile, KeepsTheResultsTheSignatureAndTheConfiguration) {
  const ScratchFolder folder;
  const Perceptron model;
  const Engine built = build(model.network(), {{.opt = {{"x", {2, 9, 64}}}, .max = {{"x", {4, 50, 64}}}}});
  built.save(folder / "engine");
  EXPECT_TRUE(Engine::isEngineFile(folder / "engine"));
  const Engine loaded = Engine::load(folder / "engine", options());

  const Tensor x = noise({3, 7, 64}, 1);
  const Tensor y = loaded.run({{"x", x}}).at("y");
  EXPECT_TRUE(isClose(y, model.expected(x)));
  EXPECT_TRUE(isEqual(y, built.run({{"x", x}}).at("y")));
  EXPECT_EQ(loaded.device(), GetParam());
  EXPECT_FALSE(loaded.config().tf32);
  EXPECT_EQ(loaded.config().optimizationLevel, 0);
  EXPECT_EQ(loaded.config().profiles.at(0).max.at("x"), (Shape{4, 50, 64}));
  EXPECT_EQ(loaded.typicalShapes().at("x"), (Shape{2, 9, 64}));
  EXPECT_EQ(loaded.inputs().at(0).name, "x");
  EXPECT_EQ(loaded.outputs().at(0).shape.at(1).name, "rows");
  EXPECT_EQ(loaded.outputs().at(0).shape.at(2).size, 64);
  EXPECT_GE(loaded.weightBytes(), model.up.byteSize() + model.down.byteSize());
}

TEST_P(EngineFile, HasTheSameBytesFromEveryUntimedBuildAndAfterALoad) {
  const ScratchFolder folder;
  build(encoder()).save(folder / "first");
  build(encoder()).save(folder / "second");
  Engine::load(folder / "first", options()).save(folder / "copy");
  EXPECT_TRUE(folder.read("first") == folder.read("second"));
  EXPECT_TRUE(folder.read("first") == folder.read("copy"));
}

TEST_P(EngineFile, HasTheSameBytesFromTimedBuildsThatShareATimingCache) {
  const ScratchFolder folder;
  RuntimeOptions cached = options();
  cached.timingCacheFile = folder / "timings";
  const BuildConfig config{.precision = Precision::Float16, .optimizationLevel = 1};
  Engine::build(encoder(), config, cached).save(folder / "first");
  const std::string timings = folder.read("timings");
  Engine::build(encoder(), config, cached).save(folder / "second");
  EXPECT_TRUE(folder.read("first") == folder.read("second"));
  EXPECT_EQ(folder.read("timings"), timings);
}

TEST_P(EngineFile, IsNotBuiltWithAMalformedTimingCache) {
  const ScratchFolder folder;
  RuntimeOptions cached = options();
  cached.timingCacheFile = folder.write("timings", "{\"winners\": ");
  EXPECT_TRUE(failsWith([&] { Engine::build(Perceptron().network(), {}, cached); }, {"timing cache", "malformed"}));
  EXPECT_EQ(folder.read("timings"), "{\"winners\": ");
}

TEST_P(EngineFile, CanBeRetunedAndSavedOverItself) {
  const ScratchFolder folder;
  const Perceptron model;
  build(model.network()).save(folder / "engine");
  Engine::retune(folder / "engine", options()).save(folder / "engine");
  const Tensor x = noise({1, 5, 64}, 1);
  EXPECT_TRUE(isClose(Engine::load(folder / "engine", options()).run({{"x", x}}).at("y"), model.expected(x)));
}

TEST_P(EngineFile, RunsOnEveryOtherDevice) {
  const ScratchFolder folder;
  const Perceptron model;
  const Tensor x = noise({2, 33, 64}, 1);
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::Float32, 1e-4), {Precision::Float16, 1e-2}, {Precision::BFloat16, 1e-1}}) {
    Engine::build(model.network(), {.precision = precision, .tf32 = false, .optimizationLevel = 1}, options())
        .save(folder / "engine");
    for (const Device device : Device::all()) {
      const Engine loaded = Engine::load(folder / "engine", {.device = device});
      EXPECT_TRUE(isClose(loaded.run({{"x", x}}).at("y"), model.expected(x), tolerance)) << device;
    }
  }
}

TEST_P(EngineFile, IsRefusedIfTruncatedAnywhere) {
  const ScratchFolder folder;
  build(Perceptron().network()).save(folder / "engine");
  const std::string whole = folder.read("engine");
  for (size_t kept = whole.size() - 1; kept > 0; kept = kept * 3 / 4) {
    const auto path = folder.write("short", std::string_view(whole).substr(0, kept));
    EXPECT_TRUE(failsWith([&] { Engine::load(path, options()); }, {"short", "truncated"})) << kept;
  }
}

TEST_P(EngineFile, IsRefusedIfAByteIsDamaged) {
  const ScratchFolder folder;
  build(Perceptron().network()).save(folder / "engine");
  const std::string whole = folder.read("engine");
  // Zeros are left alone, since those that align a section mean nothing.
  for (size_t at = 0; at < whole.size(); at += 1 + at / 32) {
    if (whole[at] == 0) continue;
    std::string damaged = whole;
    damaged[at] = static_cast<char>(~damaged[at]);
    const auto path = folder.write("broken", damaged);
    EXPECT_TRUE(failsWith([&] { Engine::load(path, options()); }, {"broken"})) << at;
  }
}

TEST(OtherFile, IsRefusedAsAnEngineForWhatItIs) {
  const ScratchFolder folder;
  Perceptron().network().save(folder / "model.onnx");
  EXPECT_FALSE(Engine::isEngineFile(folder / "model.onnx"));
  EXPECT_FALSE(Engine::isEngineFile(folder / "missing"));
  EXPECT_TRUE(failsWith([&] { Engine::load(folder / "model.onnx"); }, {"not a Tenon engine"}));
  EXPECT_TRUE(failsWith([&] { Engine::load(folder.write("empty", "")); }, {"empty file"}));
  EXPECT_TRUE(failsWith([&] { Engine::load(folder.write("plan", "ftrt0000")); }, {"TensorRT plan"}));
  EXPECT_TRUE(failsWith([&] { Engine::load(folder / "missing"); }, {"missing"}));
}

}  // namespace
}  // namespace tenon::test
