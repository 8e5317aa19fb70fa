// CLIP, SigLIP, DINOv2, ViT, LLaVA and Gemma 3: each image is resized, and perhaps cropped, to one picture. They differ
// only in their defaults.
#include <algorithm>

#include "visual/families/tiled.h"

namespace tenon::visual {
namespace {

/// The defaults of one of transformers' image processors.
struct ProcessorClass {
  std::string_view name;
  Filter filter;
  Statistics statistics;
  /// Whether it scales the shorter side and crops the middle, rather than stretching the image.
  bool crops = false;
  /// Whether `do_pad` makes it pad the image to a square first.
  bool padsToSquare = false;
};

constexpr ProcessorClass clipProcessor{"CLIP", Filter::Bicubic, clipStatistics, true};
constexpr ProcessorClass bitProcessor{"Bit", Filter::Bicubic, clipStatistics, true};
constexpr ProcessorClass llavaProcessor{"Llava", Filter::Bicubic, clipStatistics, true, true};
constexpr ProcessorClass siglipProcessor{"Siglip", Filter::Bicubic, halfStatistics};
constexpr ProcessorClass vitProcessor{"ViT", Filter::Bilinear, halfStatistics};
constexpr ProcessorClass gemmaProcessor{"Gemma3", Filter::Bilinear, halfStatistics};

/// The defaults of a family's configuration.
struct Defaults {
  ProcessorClass processor;
  int64_t imageSide;
  int64_t patchSide;
  /// Tokens besides those of the patches.
  int64_t classTokens = 0;
  /// If not zero, the patches are pooled into this many tokens.
  int64_t pooledTokens = 0;
};

ProcessorClass processorClassOf(const Settings& processor, const ProcessorClass& fallback) {
  const std::string_view key =
      processor.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::string type = processor.text(key);
  if (type.empty()) return fallback;
  for (const auto& known :
       {clipProcessor, bitProcessor, llavaProcessor, siglipProcessor, vitProcessor, gemmaProcessor}) {
    for (const std::string_view kind : {"ImageProcessor", "FeatureExtractor"}) {
      if (type.starts_with(fmt::format("{}{}", known.name, kind))) return known;
    }
  }
  processor.refuse(key, "the image processor of CLIP, Bit, Llava, Siglip, ViT or Gemma3");
}

/// The processor's steps before it normalizes.
struct Geometry {
  Geometry(const Model& model, const Defaults& defaults) : kind(processorClassOf(model.processor, defaults.processor)) {
    const Settings& processor = model.processor;
    if (processor.flag("do_pan_and_scan", false)) processor.refuse("do_pan_and_scan", "false");
    const ImageSize native =
        Tiled::tileOr(model, model.vision.size("image_size", {defaults.imageSide, defaults.imageSide}));
    const bool keepsShape = kind.crops && !processor.flag("use_square_size", false);
    if (processor.hasSection("size") && processor.section("size").has("shortest_edge")) {
      if (processor.section("size").has("longest_edge")) processor.refuse("size", "without 'longest_edge'");
      shorterSide = processor.section("size").integer("shortest_edge", 0);
    } else if (keepsShape && (!processor.has("size") || processor.hasNumber("size"))) {
      shorterSide = processor.integer("size", std::min(native.width, native.height));
    } else {
      stretched = processor.size("size", native);
    }
    resizes = processor.flag("do_resize", true);
    crops = processor.flag("do_center_crop", kind.crops);
    picture = crops ? processor.size("crop_size", native) : resizes && shorterSide == 0 ? stretched : native;
    pads = kind.padsToSquare && processor.flag("do_pad", false);
    const std::array<double, 3> mean = processor.channels("image_mean", kind.statistics.mean);
    for (size_t k = 0; k < mean.size(); ++k) padding[k] = static_cast<uint8_t>(std::clamp(mean[k], 0.0, 1.0) * 255);
  }

  ImageSize padded(ImageSize size) const {
    const int64_t side = std::max(size.width, size.height);
    return pads ? ImageSize{side, side} : size;
  }

  ImageSize scaled(ImageSize size) const {
    if (!resizes) return size;
    if (shorterSide == 0) return stretched;
    const int64_t shorter = std::min(size.width, size.height);
    return {size.width * shorterSide / shorter, size.height * shorterSide / shorter};
  }

  ProcessorClass kind;
  bool pads;
  Pixel padding = {};
  bool resizes;
  /// If zero, the image is stretched.
  int64_t shorterSide = 0;
  ImageSize stretched;
  bool crops;
  ImageSize picture;
};

class WholeImage : public Tiled {
 public:
  WholeImage(const Model& model, const Geometry& geometry, ImageSize patches, int64_t tokens)
      : Tiled(model, {geometry.picture, tokens, geometry.kind.filter, geometry.kind.statistics}),
        geometry_(geometry),
        patches_(patches) {
    limits_.least = limits_.mostPerImage = 1;
  }

  Layout layOut(ImageSize size) const override { return {size, tile_, patches_.height, patches_.width, 1}; }

  void writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                  Workspace& workspace) const override {
    const ImageSize padded = geometry_.padded(layout.original);
    const ImageSize scaled = geometry_.scaled(padded);
    if (!geometry_.crops && scaled != tile_) {
      fail("the processor's settings leave it {}x{} pixels, but the model takes {}x{}", scaled.width, scaled.height,
           tile_.width, tile_.height);
    }
    if (geometry_.pads) {
      if (padded.width > defaultMaxPixels / padded.height) fail("it is too long to be padded to a square");
      workspace.second.compose(padded, geometry_.padding, image, centred(layout.original, padded));
    }
    const ImageSize kept{std::min(scaled.width, tile_.width), std::min(scaled.height, tile_.height)};
    workspace.resizer.resize(geometry_.pads ? workspace.second : image, scaled, filter_, centred(kept, scaled), kept,
                             workspace.first);
    if (kept != tile_) workspace.second.compose(tile_, {}, workspace.first, centred(kept, tile_));
    writeTiles(kept != tile_ ? workspace.second : workspace.first, firstUnit, inputs);
  }

 private:
  static Point centred(ImageSize inner, ImageSize outer) {
    return {(outer.width - inner.width) / 2, (outer.height - inner.height) / 2};
  }

  Geometry geometry_;
  /// Columns and rows.
  ImageSize patches_;
};

std::unique_ptr<Family> make(const Model& model, const Defaults& defaults) {
  const Geometry geometry(model, defaults);
  const ImageSize patch = model.vision.size("patch_size", {defaults.patchSide, defaults.patchSide});
  const ImageSize patches{geometry.picture.width / patch.width, geometry.picture.height / patch.height};
  const int64_t tokens =
      defaults.pooledTokens > 0 ? defaults.pooledTokens : patches.width * patches.height + defaults.classTokens;
  return std::make_unique<WholeImage>(model, geometry, patches, tokens);
}

}  // namespace

std::unique_ptr<Family> makeClip(const Model& model) { return make(model, {clipProcessor, 224, 32, 1}); }
std::unique_ptr<Family> makeSiglip(const Model& model) { return make(model, {siglipProcessor, 224, 16}); }
std::unique_ptr<Family> makeDinov2(const Model& model) { return make(model, {bitProcessor, 224, 14, 1}); }
std::unique_ptr<Family> makeVit(const Model& model) { return make(model, {vitProcessor, 224, 16, 1}); }

std::unique_ptr<Family> makeLlava(const Model& model) {
  const bool hasSiglipTower = model.vision.text("model_type").starts_with("siglip");
  return make(model, {hasSiglipTower ? siglipProcessor : llavaProcessor, 336, 14});
}

std::unique_ptr<Family> makeGemma3(const Model& model) {
  return make(model, {gemmaProcessor, 224, 16, 0, model.config.integer("mm_tokens_per_image", 256)});
}

}  // namespace tenon::visual
