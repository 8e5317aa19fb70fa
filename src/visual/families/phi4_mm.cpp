// Phi-4-MM: a thumbnail, then tiles of the image padded with white. Afterwards the tiles' tokens are put back in rows
// of the whole image, without the padding, and learned separators end each row and part the image from its thumbnail.
#include <algorithm>
#include <cmath>

#include "visual/families/tiled.h"
#include "visual/folder.h"
#include "visual/safetensors.h"

namespace tenon::visual {
namespace {

constexpr const char* separatorFile = "phi4mm_gn_proj.safetensors";
constexpr const char* maskName = "patch_attention_mask";
constexpr int64_t shortestSide = 10;
constexpr Pixel white{255, 255, 255, 0};
constexpr Rows endOfRow{0, 1, true};
constexpr Rows endOfImage{1, 1, true};

int64_t patchOf(const Model& model) { return model.processor.side("patch_size", model.vision.side("patch_size", 14)); }

Tiling tilingOf(const Model& model) {
  const Settings embedding = model.config.section("embd_layer").section("image_embd_layer");
  const int64_t side =
      embedding.side("crop_size", model.vision.side("crop_size", Tiled::tileOr(model, {448, 448}).width));
  const int64_t tokensPerSide = divideUp(side / patchOf(model), 2);
  return {{side, side}, tokensPerSide * tokensPerSide, Filter::Bicubic, halfStatistics, 2};
}

struct CubicTaps {
  std::array<int64_t, 4> sources;
  std::array<float, 4> weights;
};

/// PyTorch's bicubic sampling along one axis, with no antialiasing.
std::vector<CubicTaps> cubicTaps(int64_t from, int64_t to) {
  std::vector<CubicTaps> all(to);
  for (double position = 0.5; CubicTaps & taps : all) {
    const double centre = position++ * static_cast<double>(from) / static_cast<double>(to) - 0.5;
    for (size_t k = 0; k < 4; ++k) {
      const double source = std::floor(centre) - 1 + static_cast<double>(k);
      taps.sources[k] = std::clamp<int64_t>(source, 0, from - 1);
      taps.weights[k] = cubic(source - centre, -0.75);
    }
  }
  return all;
}

class Phi4Mm : public Tiled {
 public:
  explicit Phi4Mm(const Model& model)
      : Tiled(model, tilingOf(model)),
        patch_(patchOf(model)),
        patchesPerSide_(tile_.width / patch_),
        tokensPerSide_(divideUp(patchesPerSide_, 2)) {
    if (filter_ != Filter::Bicubic) model.processor.refuse("resample", "3 (bicubic) for this model");
    limits_.least = 2;
    const std::filesystem::path path = fileIn(model.folder, separatorFile);
    std::vector<float> values = readSafetensor(path, "sub_GN");
    const std::vector<float> second = readSafetensor(path, "glb_GN");
    if (second.size() != values.size()) fail("'{}': 'glb_GN' and 'sub_GN' must be equally long", path.string());
    values.insert(values.end(), second.begin(), second.end());
    separators_ = Tensor({2, std::ssize(second)}, values);
  }

  Layout layOut(ImageSize size) const override {
    Grid grid{divideUp(size.height, tile_.height), divideUp(size.width, tile_.width)};
    if (grid.rows * grid.columns >= limits_.mostPerImage) grid = nearestGrid(size, 1, limits_.mostPerImage - 1);
    ImageSize resized{grid.columns * tile_.width, grid.rows * tile_.height};
    const double across = static_cast<double>(resized.width) / static_cast<double>(size.width);
    const double down = static_cast<double>(resized.height) / static_cast<double>(size.height);
    if (across < down) {
      resized.height = static_cast<int64_t>(static_cast<double>(size.height) * across);
    } else {
      resized.width = static_cast<int64_t>(static_cast<double>(size.width) * down);
    }
    if (std::min(resized.width, resized.height) < shortestSide) {
      fail("its {}x{} pixels would become {}x{}, but this model takes no side under {}", size.width, size.height,
           resized.width, resized.height, shortestSide);
    }
    return {size, resized, grid.rows, grid.columns, grid.rows * grid.columns + 1};
  }

  Shapes shapes(const Extent& extent) const override {
    Shapes shapes = Tiled::shapes(extent);
    shapes[maskName] = {extent.units, patchesPerSide_, patchesPerSide_};
    return shapes;
  }

  void writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                  Workspace& workspace) const override {
    workspace.resizer.resize(image, layout.resized, Filter::Bilinear, workspace.first);
    workspace.second.compose({layout.columns * tile_.width, layout.rows * tile_.height}, white, workspace.first, {});
    inputs.at(pixels_.name).write(firstUnit * tileElements(), thumbnailOf(workspace.second));
    writeTiles(workspace.second, firstUnit + 1, inputs);
    if (inputs.contains(maskName)) {
      inputs.at(maskName).write(firstUnit * patchesPerSide_ * patchesPerSide_, maskOf(layout));
    }
  }

  std::vector<Rows> arrange(const Layout& layout, int64_t rowsPerUnit) const override {
    if (rowsPerUnit != tokensPerUnit()) fail("a tile gives {} tokens, but must give {}", rowsPerUnit, tokensPerUnit());
    const auto tokensIn = [&](int64_t patches) {
      return patches / patchesPerSide_ * tokensPerSide_ + divideUp(patches % patchesPerSide_, 2);
    };
    const int64_t height = tokensIn(usedPatches(layout.resized.height, layout.rows));
    const int64_t width = tokensIn(usedPatches(layout.resized.width, layout.columns));
    std::vector<Rows> pieces;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; x += tokensPerSide_) {
        const int64_t tile = 1 + y / tokensPerSide_ * layout.columns + x / tokensPerSide_;
        pieces.push_back(
            {tile * rowsPerUnit + y % tokensPerSide_ * tokensPerSide_, std::min(tokensPerSide_, width - x)});
      }
      pieces.push_back(endOfRow);
    }
    pieces.push_back(endOfImage);
    for (int64_t y = 0; y < tokensPerSide_; ++y) {
      pieces.insert(pieces.end(), {{y * tokensPerSide_, tokensPerSide_}, endOfRow});
    }
    return pieces;
  }

  Tensor separators() const override { return separators_; }
  std::vector<std::string> extraFiles() const override { return {separatorFile}; }

 private:
  /// Along an axis of that many tiles, the patches that hold any of the image's `length` pixels.
  int64_t usedPatches(int64_t length, int64_t tiles) const {
    return tiles * patchesPerSide_ - (tiles * tile_.width - length) / patch_;
  }

  std::vector<uint8_t> maskOf(const Layout& layout) const {
    const int64_t height = usedPatches(layout.resized.height, layout.rows);
    const int64_t width = usedPatches(layout.resized.width, layout.columns);
    std::vector<uint8_t> mask(patchesPerSide_ * patchesPerSide_, 1);
    for (int64_t tile = 0; tile < layout.rows * layout.columns; ++tile) {
      const Point corner{tile % layout.columns * patchesPerSide_, tile / layout.columns * patchesPerSide_};
      for (int64_t y = corner.y; y < corner.y + patchesPerSide_; ++y) {
        for (int64_t x = corner.x; x < corner.x + patchesPerSide_; ++x) mask.push_back(y < height && x < width ? 1 : 0);
      }
    }
    return mask;
  }

  /// The processor resizes normalized floats here, so nothing is rounded or clamped.
  std::vector<float> thumbnailOf(const Bitmap& picture) const {
    const std::vector<CubicTaps> down = cubicTaps(picture.size().height, tile_.height);
    const std::vector<CubicTaps> across = cubicTaps(picture.size().width, tile_.width);
    std::vector<float> values;
    values.reserve(tileElements());
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (const CubicTaps& rows : down) {
        for (const CubicTaps& columns : across) {
          float sum = 0;
          for (size_t k = 0; k < 16; ++k) {
            const float byte = picture.row(rows.sources[k / 4])[columns.sources[k % 4]][channel];
            sum += rows.weights[k / 4] * columns.weights[k % 4] * byte;
          }
          values.push_back(normalizer_(channel, sum));
        }
      }
    }
    return values;
  }

  int64_t patch_;
  int64_t patchesPerSide_;
  int64_t tokensPerSide_;
  Tensor separators_;
};

}  // namespace

std::unique_ptr<Family> makePhi4Mm(const Model& model) { return std::make_unique<Phi4Mm>(model); }

}  // namespace tenon::visual
