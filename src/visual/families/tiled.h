// What the families share whose graphs take a batch of equal pictures: tiles of an image, or whole images.
#pragma once

#include "visual/family.h"
#include "visual/processor.h"

namespace tenon::visual {

struct Tiling {
  /// Must agree with the graph, where that fixes it.
  ImageSize tile;
  int64_t tokensPerTile;
  /// The defaults of the family's processor.
  Filter filter;
  Statistics statistics;
  int64_t fewestTiles = 1;
};

class Tiled : public Family {
 public:
  Tiled(const Model& model, const Tiling& tiling);

  int64_t tokensPerUnit() const override { return tokensPerTile_; }
  Limits limits() const override { return limits_; }
  Shapes shapes(const Extent& extent) const override;

  /// The graph's size of a tile, if it fixes one.
  static ImageSize tileOr(const Model& model, ImageSize fallback);

 protected:
  struct Grid {
    int64_t rows;
    int64_t columns;
  };

  /// The grid of that many tiles whose shape is nearest the image's. Of equals, the largest that the image half fills.
  Grid nearestGrid(ImageSize size, int64_t fewest, int64_t most) const;

  /// Cuts a picture of whole tiles up, row by row.
  void writeTiles(const Bitmap& picture, int64_t firstTile, const InputBuffers& inputs) const;

  int64_t tileElements() const { return channels_ * tile_.width * tile_.height; }

  TensorInfo pixels_;
  ImageSize tile_;
  int64_t channels_;
  Filter filter_;
  Normalizer normalizer_;
  /// The user's, rounded outward to whole tiles.
  Limits limits_;

 private:
  int64_t tokensPerTile_;
};

}  // namespace tenon::visual
