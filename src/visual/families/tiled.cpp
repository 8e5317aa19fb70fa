// Finds a graph's pixel input, rounds the limits to tiles, and cuts pictures up.
#include "visual/families/tiled.h"

#include <algorithm>
#include <cmath>

namespace tenon::visual {
namespace {

/// [tiles, channels, height, width], perhaps after an axis of prompts. Exporters give it many names.
const TensorInfo& pixelInput(const Model& model) {
  for (const TensorInfo& input : model.inputs) {
    if (isFloat(input.type) && (input.shape.size() == 4 || input.shape.size() == 5)) return input;
  }
  fail("the graph in '{}' has no input of [batch, channels, height, width] floats", model.folder.string());
}

/// Counting back from the last axis, which is 1.
int64_t sizeOr(const TensorInfo& input, size_t fromEnd, int64_t fallback) {
  const Dimension& dimension = input.shape[input.shape.size() - fromEnd];
  return dimension.isDynamic() ? fallback : dimension.size;
}

int64_t channelsOf(const Model& model) {
  const int64_t channels = sizeOr(pixelInput(model), 3, model.vision.integer("num_channels", 3));
  if (channels != 1 && channels != 3) fail("the model takes {} channels, but images have 1 or 3", channels);
  return channels;
}

}  // namespace

ImageSize Tiled::tileOr(const Model& model, ImageSize fallback) {
  return {sizeOr(pixelInput(model), 1, fallback.width), sizeOr(pixelInput(model), 2, fallback.height)};
}

Tiled::Tiled(const Model& model, const Tiling& tiling)
    : pixels_(pixelInput(model)),
      tile_(tiling.tile),
      channels_(channelsOf(model)),
      filter_(filterOf(model.processor, tiling.filter)),
      normalizer_(model.processor, tiling.statistics, pixels_.type, channels_),
      tokensPerTile_(tiling.tokensPerTile) {
  if (const ImageSize fixed = tileOr(model, tile_); fixed != tile_) {
    fail("'{}': its sizes give pictures of {}x{} pixels, but the graph takes {}x{}", model.processor.file(),
         tile_.width, tile_.height, fixed.width, fixed.height);
  }
  if (tokensPerTile_ < 1) fail("'{}': 'patch_size' is too large for the image size", model.config.file());
  const auto tiles = [&](int64_t count) { return std::max(count, tiling.fewestTiles); };
  limits_ = {tiles(model.limits.least / tokensPerTile_), tiles(divideUp(model.limits.mostPerImage, tokensPerTile_)),
             tiles(divideUp(model.limits.most, tokensPerTile_))};
  // An export with a fixed batch of one still serves, an image at a time.
  if (sizeOr(pixels_, 4, 0) == 1 && tiling.fewestTiles == 1) limits_ = {1, 1, 1};
}

Shapes Tiled::shapes(const Extent& extent) const {
  Shape shape{extent.units, channels_, tile_.height, tile_.width};
  shape.insert(shape.begin(), pixels_.shape.size() - shape.size(), 1);
  return {{pixels_.name, shape}};
}

Tiled::Grid Tiled::nearestGrid(ImageSize size, int64_t fewest, int64_t most) const {
  const auto aspect = [](int64_t width, int64_t height) {
    return static_cast<double>(width) / static_cast<double>(height);
  };
  Grid best{1, 1};
  double bestDistance = INFINITY;
  for (int64_t tiles = fewest; tiles <= most; ++tiles) {
    const bool isHalfFilled = 2 * size.width * size.height > tiles * tile_.width * tile_.height;
    for (int64_t columns = 1; columns <= tiles; ++columns) {
      if (tiles % columns != 0) continue;
      const double distance = std::abs(aspect(size.width, size.height) - aspect(columns, tiles / columns));
      if (distance < bestDistance || (distance == bestDistance && isHalfFilled)) {
        best = {tiles / columns, columns};
        bestDistance = distance;
      }
    }
  }
  return best;
}

void Tiled::writeTiles(const Bitmap& picture, int64_t firstTile, const InputBuffers& inputs) const {
  std::byte* next = inputs.at(pixels_.name).at(firstTile * tileElements());
  for (int64_t y = 0; y < picture.size().height; y += tile_.height) {
    for (int64_t x = 0; x < picture.size().width; x += tile_.width) {
      next = normalizer_.write(picture, {x, y}, tile_, next);
    }
  }
}

}  // namespace tenon::visual
