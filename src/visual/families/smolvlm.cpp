// SmolVLM and Idefics3: the longer side gets a set length, both are stretched to whole tiles, and a thumbnail follows
// if there are several.
#include <algorithm>

#include "visual/families/tiled.h"

namespace tenon::visual {
namespace {

constexpr const char* maskName = "pixel_attention_mask";
constexpr int64_t longestSide = 4096;

Tiling tilingOf(const Model& model) {
  const int64_t side =
      model.processor.section("max_image_size").integer("longest_edge", Tiled::tileOr(model, {364, 364}).width);
  const int64_t tokensPerSide = side / model.vision.side("patch_size", 32) / model.config.integer("scale_factor", 2);
  return {{side, side}, tokensPerSide * tokensPerSide, Filter::Lanczos, halfStatistics};
}

/// The same shape with that longer side. The shorter one is rounded down, and then up to a multiple of `step`.
ImageSize withLongerSide(ImageSize size, int64_t longer, int64_t step) {
  const double aspect = static_cast<double>(size.width) / static_cast<double>(size.height);
  const auto rounded = [&](double side) { return std::max<int64_t>(divideUp(side, step) * step, 1); };
  const auto length = static_cast<double>(longer);
  return size.width >= size.height ? ImageSize{longer, rounded(length / aspect)}
                                   : ImageSize{rounded(length * aspect), longer};
}

class SmolVlm : public Tiled {
 public:
  explicit SmolVlm(const Model& model)
      : Tiled(model, tilingOf(model)),
        resizes_(model.processor.flag("do_resize", true)),
        splits_(model.processor.flag("do_image_splitting", true)),
        longerSide_(model.processor.section("size").integer("longest_edge", 4 * 364, 1, longestSide)) {
    if (model.processor.section("size").has("height")) model.processor.refuse("size", "given as 'longest_edge'");
    limits_.least = 1;
  }

  Layout layOut(ImageSize size) const override {
    const ImageSize canvas = canvasFor(firstSize(size));
    return {size, canvas, canvas.height / tile_.height, canvas.width / tile_.width, unitsOf(canvas)};
  }

  Shapes shapes(const Extent& extent) const override {
    Shapes shapes = Tiled::shapes(extent);
    Shape& mask = shapes[maskName] = shapes.at(pixels_.name);
    mask.erase(mask.end() - 3);
    return shapes;
  }

  void writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                  Workspace& workspace) const override {
    workspace.resizer.resize(image, firstSize(layout.original), filter_, workspace.first);
    workspace.resizer.resize(workspace.first, layout.resized, filter_, workspace.second);
    writeTiles(workspace.second, firstUnit, inputs);
    if (layout.units > 1) {
      workspace.resizer.resize(workspace.second, tile_, filter_, workspace.first);
      writeTiles(workspace.first, firstUnit + layout.units - 1, inputs);
    }
    if (!inputs.contains(maskName)) return;
    const int64_t area = tile_.width * tile_.height;
    inputs.at(maskName).write(firstUnit * area, std::vector<uint8_t>(layout.units * area, 1));
  }

 private:
  /// The processor's own, unless that would take too many tiles.
  ImageSize firstSize(ImageSize size) const {
    ImageSize first = resizes_ ? withLongerSide(size, longerSide_, 2) : size;
    for (int64_t tiles = divideUp(std::max(first.width, first.height), tile_.width);
         unitsOf(canvasFor(first)) > limits_.mostPerImage;) {
      first = --tiles == 1 ? tile_ : withLongerSide(size, tiles * tile_.width, 2);
    }
    return first;
  }

  ImageSize canvasFor(ImageSize size) const {
    if (!splits_) return tile_;
    const int64_t side = tile_.width;
    const ImageSize canvas = withLongerSide(size, divideUp(std::max(size.width, size.height), side) * side, side);
    return {std::max(canvas.width, side), std::max(canvas.height, side)};
  }

  int64_t unitsOf(ImageSize canvas) const {
    return canvas == tile_ ? 1 : (canvas.width / tile_.width) * (canvas.height / tile_.height) + 1;
  }

  bool resizes_;
  bool splits_;
  int64_t longerSide_;
};

}  // namespace

std::unique_ptr<Family> makeSmolVlm(const Model& model) { return std::make_unique<SmolVlm>(model); }

}  // namespace tenon::visual
