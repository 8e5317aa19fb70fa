// InternVL: the image is stretched over the nearest grid of tiles, and a thumbnail follows if there are several.
#include <algorithm>
#include <cmath>

#include "visual/families/tiled.h"

namespace tenon::visual {
namespace {

Tiling tilingOf(const Model& model) {
  const ImageSize tile = model.vision.size("image_size", Tiled::tileOr(model, {448, 448}));
  const ImageSize patch = model.vision.size("patch_size", {14, 14});
  const double ratio = model.config.positive("downsample_ratio", 0.5);
  const int64_t patches = (tile.width / patch.width) * (tile.height / patch.height);
  // The checkpoints use ImageNet's statistics, though their processor's class defaults to CLIP's.
  return {tile, std::llround(static_cast<double>(patches) * ratio * ratio), Filter::Bicubic,
          model.processor.isEmpty() ? imageNetStatistics : clipStatistics};
}

class InternVl : public Tiled {
 public:
  explicit InternVl(const Model& model) : Tiled(model, tilingOf(model)) {
    // The limits count the thumbnail, which a grid of one tile does without.
    if (limits_.least == 2) limits_.least = 1;
  }

  Layout layOut(ImageSize size) const override {
    const auto [rows, columns] =
        nearestGrid(size, std::max<int64_t>(limits_.least - 1, 1), std::max<int64_t>(limits_.mostPerImage - 1, 1));
    const int64_t tiles = rows * columns;
    return {size, {columns * tile_.width, rows * tile_.height}, rows, columns, tiles == 1 ? 1 : tiles + 1};
  }

  void writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                  Workspace& workspace) const override {
    workspace.resizer.resize(image, layout.resized, filter_, workspace.first);
    writeTiles(workspace.first, firstUnit, inputs);
    if (layout.units == 1) return;
    workspace.resizer.resize(image, tile_, filter_, workspace.first);
    writeTiles(workspace.first, firstUnit + layout.units - 1, inputs);
  }
};

}  // namespace

std::unique_ptr<Family> makeInternVl(const Model& model) { return std::make_unique<InternVl>(model); }

}  // namespace tenon::visual
