// ONNX folders whose graphs give back what they are fed, and images to feed them.
#pragma once

#include "scratch_folder.h"
#include "tenon/visual_builder.h"
#include "tenon/visual_runner.h"

namespace tenon::test {

inline Image imageOf(ImageSize size, const std::function<int(int64_t x, int64_t y, int64_t channel)>& value) {
  const auto bytes = std::make_shared<std::vector<uint8_t>>();
  for (int64_t k = 0; k < 3 * size.width * size.height; ++k) {
    bytes->push_back(value(k / 3 % size.width, k / 3 / size.width, k % 3));
  }
  return {size, bytes->data(), 0, bytes};
}

inline Image greyImage(ImageSize size, int level) {
  return imageOf(size, [level](int64_t, int64_t, int64_t) { return level; });
}

/// An ONNX folder, and in its subfolder "engine" what is built from it.
class VisualFolder : public ScratchFolder {
 public:
  /// A Qwen2.5-VL with patches of one pixel, one frame and windows of 2x2 tokens, whose pixels are not scaled.
  VisualFolder() {
    write("config.json", R"({"kept": 7, "builder_config": {"stale": 1},
                             "vision_config": {"model_type": "qwen2_5_vl", "window_size": 4}})");
    write("preprocessor_config.json", R"({"patch_size": 1, "do_rescale": false, "do_normalize": false})");
    network.graph.inputs = {{"input", DataType::Float32, {{{-1, "patches"}, {3}}}},
                            {"rotary_pos_emb", DataType::Float32, {{{-1, "patches"}, {4}}}},
                            {"cu_seqlens", DataType::Int32, {{{-1, "images"}}}},
                            {"cu_window_seqlens", DataType::Int32, {{{-1, "windows"}}}},
                            {"window_index", DataType::Int64, {{{-1, "tokens"}}}}};
    echo("input", "output", 12);
    echo("rotary_pos_emb", "angles", 4);
    echo("window_index", "order", 1);
  }

  /// Adds an output that holds an input as rows of that width.
  void echo(const std::string& input, const std::string& output, int64_t width) {
    network.graph.weights[output + "_shape"] = Tensor({2}, std::vector<int64_t>{-1, width});
    network.graph.nodes.push_back({"Reshape", {input, output + "_shape"}, {output}});
    network.graph.outputs.push_back({output});
  }

  std::filesystem::path engineDir() const { return *this / "engine"; }

  VisualBuilder builder(const VisualBuilderConfig& config = {1, 64, 32}) const {
    network.save(*this / "model.onnx");
    return {path(), engineDir(), config, {.optimizationLevel = 0}, options};
  }

  VisualRunner runner() const { return VisualRunner(engineDir(), {options}); }

  Network network;
  RuntimeOptions options{.device = Device::cpu(), .cpuThreads = 3};
};

}  // namespace tenon::test
