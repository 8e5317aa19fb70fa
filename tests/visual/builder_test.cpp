// VisualBuilderConfig's forms, and the folders that VisualBuilder writes or refuses to.
#include <gmock/gmock.h>

#include "expect_error.h"
#include "tenon/log.h"
#include "visual/folders.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

TEST(VisualBuilderConfig, PrintsItsDefaults) {
  EXPECT_EQ(VisualBuilderConfig().toString(),
            "VisualBuilderConfig:\n  minImageTokens: 4\n  maxImageTokens: 1024\n  maxImageTokensPerImage: 512\n");
}

TEST(VisualBuilderConfig, KeepsDefaultsAndIgnoresUnknownKeysInJson) {
  const auto config = VisualBuilderConfig::fromJson({{"max_image_tokens", -3}, {"other", 1}});
  EXPECT_EQ(config.toJson(), Json::parse(R"({"min_image_tokens": 4, "max_image_tokens": -3, "max_cu_seqlen_groups": 1,
                                             "max_image_tokens_per_image": 512, "use_trt_native_vit_attn": false})"));
}

TEST(VisualBuilder, WritesTheEngineItsProfileAndTheSideFiles) {
  const VisualFolder folder;
  const VisualBuilderConfig config{8, 16384, 2048};
  ASSERT_TRUE(folder.builder(config).build());

  const Json written = Json::parse(folder.read("engine/config.json"));
  EXPECT_EQ(written["kept"], 7);
  EXPECT_EQ(written["builder_config"], config.toJson());
  EXPECT_EQ(folder.read("engine/preprocessor_config.json"), folder.read("preprocessor_config.json"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.engineDir()), {}), 3);

  const Profile profile = Engine::load(folder / "engine/visual.engine", folder.options).config().profiles.at(0);
  EXPECT_EQ(profile.min.at("input"), (Shape{32, 3}));
  EXPECT_EQ(profile.max.at("input"), (Shape{65536, 3}));
  EXPECT_EQ(profile.max.at("cu_seqlens"), Shape{16385});
  EXPECT_EQ(profile.opt.at("cu_seqlens"), Shape{2});
}

TEST(VisualBuilder, LogsWhyItReturnsFalse) {
  std::string logged;
  setLogHandler([&](Severity, std::string_view message) { logged += message; });
  EXPECT_FALSE(VisualFolder().builder({4, 100, 200}).build());
  setLogHandler({});
  EXPECT_THAT(logged, testing::HasSubstr("maxImageTokensPerImage (200) <= maxImageTokens (100)"));
}

TEST(VisualBuilder, NamesTheFileAndTheKeyThatAreWrong) {
  const VisualFolder folder;
  const auto refuses = [&](std::string_view config, std::initializer_list<std::string_view> parts) {
    folder.write("config.json", config);
    return failsWith([&] { folder.builder().buildOrThrow(); }, parts);
  };
  EXPECT_TRUE(refuses(R"({"vision_config": {"model_type": "gemma4_vision"}})",
                      {"config.json", "vision_config.model_type", "gemma4_vision", "qwen2_5_vl"}));
  EXPECT_TRUE(refuses(R"({"model_type": "llava_next", "vision_config": {"model_type": "clip_vision_model"}})",
                      {"'model_type'", "llava_next"}));
  EXPECT_TRUE(refuses(R"({"model_type": "qwen2_5_vl", "window_size": "wide"})", {"config.json", "'window_size'"}));
  EXPECT_TRUE(refuses(R"({"model_type": "qwen2_vl"})", {"cu_window_seqlens"}));
  EXPECT_TRUE(refuses(R"({"model_type": "qwen3_vl"})", {"fast_pos_embed_idx"}));
  EXPECT_TRUE(refuses(R"({"model_type": )", {"config.json", "not valid JSON"}));
  EXPECT_FALSE(fs::exists(folder.engineDir()));
}

TEST(VisualBuilder, LeavesThePreviousFolderWhenItFails) {
  VisualFolder folder;
  folder.builder().buildOrThrow();
  const std::string before = folder.read("engine/visual.engine") + folder.read("engine/config.json");
  folder.network.graph.nodes.front().type = "Unheard";
  EXPECT_TRUE(failsWith([&] { folder.builder({2, 8, 8}).buildOrThrow(); }, {"Unheard"}));
  EXPECT_EQ(folder.read("engine/visual.engine") + folder.read("engine/config.json"), before);
}

TEST(VisualBuilder, LeavesAUsableFolderWhenItIsKilledWhileMovingFiles) {
  const VisualFolder folder;
  const auto tokens = [&] { return folder.runner().embed({greyImage({40, 40}, 1)}).images[0].tokens; };
  folder.builder({1, 4, 4}).buildOrThrow();
  fs::rename(folder.engineDir(), folder / "new");
  folder.builder({1, 9, 9}).buildOrThrow();
  fs::rename(folder / "new", folder / "engine/.visual-draft");
  EXPECT_EQ(tokens(), 9);

  fs::rename(folder / "engine/.visual-draft", folder / "engine/.visual-committed");
  fs::rename(folder / "engine/.visual-committed/visual.engine", folder / "engine/visual.engine");
  EXPECT_EQ(tokens(), 4);

  folder.builder({1, 16, 16}).buildOrThrow();
  EXPECT_EQ(tokens(), 16);
}

TEST(VisualBuilder, DoesNotKeepThePreviousModelsProcessor) {
  const VisualFolder folder;
  folder.builder().buildOrThrow();
  fs::remove(folder / "preprocessor_config.json");
  folder.write("config.json", R"({"model_type": "qwen2_5_vl", "patch_size": 1})");
  EXPECT_TRUE(folder.builder().build());
  EXPECT_TRUE(failsWith([&] { folder.runner(); }, {"preprocessor_config.json"}));
}

}  // namespace
}  // namespace tenon::test
