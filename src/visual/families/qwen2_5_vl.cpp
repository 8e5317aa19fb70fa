// Qwen2.5-VL: most of its layers attend within square windows, so the graph is told how to sort tokens by window.
#include <algorithm>

#include "visual/families/qwen2_vl.h"

namespace tenon::visual {
namespace {

class Qwen25Vl : public Qwen2Vl {
 public:
  explicit Qwen25Vl(const Model& model)
      : Qwen2Vl(model), window_(model.vision.integer("window_size", 112) / merge_ / patch_) {
    if (window_ == 0) model.vision.refuse("window_size", fmt::format("at least {}, a token's side", merge_ * patch_));
    windowSegments.expectIn(model);
    model.input("window_index", 1);
  }

  Layout layOut(ImageSize size) const override {
    Layout layout = Qwen2Vl::layOut(size);
    layout.windows = divideUp(layout.rows / merge_, window_) * divideUp(layout.columns / merge_, window_);
    return layout;
  }

  Shapes shapes(const Extent& extent) const override {
    Shapes shapes = Qwen2Vl::shapes(extent);
    shapes["window_index"] = shapes["reverse_window_index"] = {extent.units};
    windowSegments.addShapes(extent.windows, extent.units * patchesPerToken(), shapes);
    return shapes;
  }

  void writeTables(std::span<const Layout> layouts, const InputBuffers& inputs) const override {
    Qwen2Vl::writeTables(layouts, inputs);
    std::vector<int64_t> order;
    std::vector<int64_t> offsets{0};
    for (const Layout& layout : layouts) appendWindows(layout.rows / merge_, layout.columns / merge_, order, offsets);
    windowSegments.write(offsets, inputs);
    inputs.at("window_index").write(0, order);
    if (!inputs.contains("reverse_window_index")) return;
    std::vector<int64_t> inverse(order.size());
    for (int64_t place = 0; const int64_t token : order) inverse[token] = place++;
    inputs.at("reverse_window_index").write(0, inverse);
  }

 private:
  static constexpr SegmentInputs windowSegments{"window_attention_mask", "cu_window_seqlens", "kv_lengths_window"};

  /// For an image of that many rows and columns of tokens.
  void appendWindows(int64_t rows, int64_t columns, std::vector<int64_t>& order, std::vector<int64_t>& offsets) const {
    const int64_t first = std::ssize(order);
    for (int64_t top = 0; top < rows; top += window_) {
      for (int64_t left = 0; left < columns; left += window_) {
        for (int64_t y = top; y < std::min(top + window_, rows); ++y) {
          for (int64_t x = left; x < std::min(left + window_, columns); ++x) order.push_back(first + y * columns + x);
        }
        offsets.push_back(std::ssize(order) * patchesPerToken());
      }
    }
  }

  /// Tokens along each side.
  int64_t window_;
};

}  // namespace

std::unique_ptr<Family> makeQwen25Vl(const Model& model) { return std::make_unique<Qwen25Vl>(model); }

}  // namespace tenon::visual
