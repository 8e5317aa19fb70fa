// What VisualRunner feeds an engine, and how it packs, splits and returns a request.
#include <gmock/gmock.h>

#include "engine/on_device.h"
#include "expect_error.h"
#include "tensors.h"
#include "visual/folders.h"

namespace tenon::test {
namespace {

using testing::ElementsAre;

TENON_ON_EVERY_DEVICE(Runner);

template <typename T>
std::vector<T> valuesOf(const Tensor& tensor, size_t first, size_t count) {
  const auto values = tensor.values<T>().subspan(first, count);
  return {values.begin(), values.end()};
}

VisualRunner runnerOf(VisualFolder& folder, Device device, const VisualBuilderConfig& config = {1, 64, 32}) {
  folder.options.device = device;
  folder.builder(config).buildOrThrow();
  return folder.runner();
}

TEST_P(Runner, OrdersPatchesByTokenAndTokensByWindow) {
  VisualFolder folder;
  const Image image = imageOf({6, 4}, [](int64_t x, int64_t y, int64_t channel) { return 100 * channel + 10 * y + x; });
  const Embeddings result = runnerOf(folder, GetParam()).embed({greyImage({2, 2}, 9), image});

  EXPECT_THAT(result.images[1].grid, ElementsAre(1, 4, 6));
  EXPECT_EQ(result.images[1].firstToken, 1);
  EXPECT_EQ(result.tokens.shape(), (Shape{7, 12}));
  EXPECT_THAT(valuesOf<float>(result.tokens, 24, 12),
              ElementsAre(2, 102, 202, 3, 103, 203, 12, 112, 212, 13, 113, 213));
  EXPECT_THAT(valuesOf<int64_t>(result.others.at("order"), 0, 7), ElementsAre(0, 1, 2, 4, 5, 3, 6));
  // The last patch is in row 3 and column 5.
  EXPECT_THAT(valuesOf<float>(result.others.at("angles"), 108, 4),
              testing::Pointwise(testing::FloatEq(), {3.0F, 0.03F, 5.0F, 0.05F}));
}

TEST_P(Runner, SplitsALargeRequestBetweenImagesAndKeepsTheirOrder) {
  VisualFolder folder;
  VisualRunner runner = runnerOf(folder, GetParam());
  std::vector<ImageSource> images;
  std::vector<float> expected;
  for (int k = 0; k < 100; ++k) {
    const ImageSize size{2 + 2 * (k % 7), 2 + 2 * (k % 4)};
    images.emplace_back(greyImage(size, k));
    expected.insert(expected.end(), 3 * size.width * size.height, static_cast<float>(k));
  }
  const Tensor wanted({std::ssize(expected) / 12, 12}, expected);
  EXPECT_TRUE(isEqual(runner.embed(images).tokens, wanted));

  const DeviceTensor kept = runner.embedOnDevice(images).tokens;
  EXPECT_TRUE(isEqual(download(kept.buffer, kept.shape), wanted));
  EXPECT_EQ(runner.embedOnDevice({images[0]}).tokens.buffer.data(), kept.buffer.data());
}

TEST_P(Runner, TakesNoImages) {
  VisualFolder folder;
  EXPECT_EQ(runnerOf(folder, GetParam()).embed({}).tokens.shape(), (Shape{0, 12}));
}

TEST_P(Runner, KeepsEveryImageWithinTheEngine) {
  VisualFolder folder;
  VisualRunner runner = runnerOf(folder, GetParam(), {16, 16, 16});
  for (const ImageSize size : {ImageSize{1, 1}, {400, 2}, {3, 5}, {50, 70}, {300, 80}}) {
    EXPECT_THAT(runner.embed({greyImage(size, 1)}).images[0].tokens, testing::AllOf(testing::Ge(4), testing::Le(16)));
  }
  EXPECT_TRUE(failsWith([&] { runner.describe({greyImage({201, 1}, 0)}); }, {"image 0", "201x1", "200 times"}));
}

TEST_P(Runner, ReadsFilesBytesAndStridedPixelsAlike) {
  VisualFolder folder;
  VisualRunner runner = runnerOf(folder, GetParam());
  const std::filesystem::path path = TENON_SOURCE_DIR "/examples/digits/images/3.png";
  std::filesystem::copy(path, folder / "é b.JPG");
  const std::string bytes = folder.read("é b.JPG");
  const Image tight = Image::load(path);
  const Image wide = imageOf({11, 8}, [&](int64_t x, int64_t y, int64_t) { return tight.pixels[3 * (8 * y + x % 8)]; });

  const Tensor expected = runner.embed({tight}).tokens;
  EXPECT_TRUE(isEqual(runner.embed({folder / "é b.JPG"}).tokens, expected));
  EXPECT_TRUE(isEqual(runner.embed({std::as_bytes(std::span(bytes))}).tokens, expected));
  EXPECT_TRUE(isEqual(runner.embed({Image{{8, 8}, wide.pixels, 33}}).tokens, expected));
}

TEST_P(Runner, NamesADamagedImageLateInARequestAndThenWorksAgain) {
  VisualFolder folder;
  VisualRunner runner = runnerOf(folder, GetParam());
  std::filesystem::copy(TENON_SOURCE_DIR "/examples/digits/images/3.png", folder / "cut.png");
  std::filesystem::resize_file(folder / "cut.png", 60);
  std::vector<ImageSource> images(40, greyImage({8, 8}, 5));
  images[25] = folder / "cut.png";
  EXPECT_TRUE(failsWith([&] { runner.embed(images); }, {"cut.png", "cut short"}));
  EXPECT_THAT(runner.embed({images[0]}).tokens.values<float>().back(), 5);
}

TEST_P(Runner, PutsPhi4sSeparatorsAfterEachRowAndBeforeTheThumbnail) {
  VisualFolder folder;
  folder.write("config.json", R"({"model_type": "phi4mm", "embd_layer": {"image_embd_layer": {"crop_size": 16}}})");
  folder.write("preprocessor_config.json", R"({"patch_size": 4, "do_rescale": false, "do_normalize": false})");
  const std::string header = R"({"glb_GN": {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]},)"
                             R"("sub_GN": {"dtype": "F16", "shape": [1], "data_offsets": [2, 4]}})";
  // The header's length, and then -2 and -1.
  folder.write("phi4mm_gn_proj.safetensors",
               static_cast<char>(header.size()) + std::string(7, 0) + header + std::string("\0\xC0\0\xBC", 4));
  // Each token is the brightest of its 8x8 pixels.
  folder.network = {{.inputs = {{"input", DataType::Float32, {{{-1, "tiles"}, {3}, {16}, {16}}}}}}};
  folder.network.graph.weights["channels"] = Tensor({1}, std::vector<int64_t>{1});
  folder.network.graph.nodes = {
      {"ReduceMax", {"input", "channels"}, {"grey"}},
      {"MaxPool", {"grey"}, {"pooled"}, {{"kernel_shape", Shape{8, 8}}, {"strides", Shape{8, 8}}}}};
  folder.echo("pooled", "output", 1);
  VisualRunner runner = runnerOf(folder, GetParam(), {1, 12, 12});
  const Image image = imageOf({32, 16}, [](int64_t x, int64_t y, int64_t) { return y / 8 * 4 + x / 8; });

  const DeviceTensor kept = runner.embedOnDevice({image, image}).tokens;
  const Tensor tokens = download(kept.buffer, kept.shape);
  ASSERT_EQ(tokens.shape(), (Shape{34, 1}));
  const auto any = testing::Ge(0);
  EXPECT_THAT(valuesOf<float>(tokens, 17, 17),
              ElementsAre(0, 1, 2, 3, -1, 4, 5, 6, 7, -1, -2, any, any, -1, any, any, -1));
  EXPECT_TRUE(isEqual(runner.embed({image, image}).tokens, tokens));
}

}  // namespace
}  // namespace tenon::test
