// Sizes an image in whole tokens, and writes its patches, their rotary angles and the segments of attention.
#include "visual/families/qwen2_vl.h"

#include <algorithm>
#include <cmath>

namespace tenon::visual {
namespace {

constexpr int64_t longestAspect = 200;

/// Low enough to vanish in a softmax, and far enough from FP16's limit to be added to a score.
constexpr float maskedOut = -20000;

}  // namespace

Qwen2Vl::Qwen2Vl(const Model& model)
    : patch_(model.processor.side("patch_size", model.vision.side("patch_size", 14))),
      merge_(model.processor.integer("merge_size", model.vision.integer("spatial_merge_size", 2, 1, 8), 1, 8)),
      limits_(model.limits),
      filter_(filterOf(model.processor, Filter::Bicubic)),
      normalizer_(model.processor, clipStatistics, model.input("input", 2).type) {
  const int64_t frameSize = 3 * patch_ * patch_;
  const int64_t width = model.input("input", 2).shape[1].size;
  // The default number of frames differs between exporters, so the graph decides.
  frames_ = model.processor.integer("temporal_patch_size", std::max<int64_t>(width / frameSize, 1));
  if (width >= 0 && width != frames_ * frameSize) {
    fail("'{}': 'patch_size' {} and 'temporal_patch_size' {} give {} values a patch, but the graph takes {}",
         model.processor.file(), patch_, frames_, frames_ * frameSize, width);
  }
  imageSegments.expectIn(model);

  const int64_t angles = model.input("rotary_pos_emb", 2).shape[1].size;
  if (angles < 2 || angles % 2 != 0) fail("input 'rotary_pos_emb' must have a fixed, even number of columns");
  const double theta = model.vision.section("rope_parameters").positive("rope_theta", 10000);
  for (int64_t k = 0; k < angles; k += 2) {
    frequencies_.push_back(std::pow(theta, -static_cast<double>(k) / static_cast<double>(angles)));
  }
}

Limits Qwen2Vl::limits() const {
  // Rounding both sides of a reduced image down can leave it a quarter of the tokens that it aimed for.
  return {std::min(limits_.least, divideUp(limits_.mostPerImage, 4)), limits_.mostPerImage, limits_.most};
}

Layout Qwen2Vl::layOut(ImageSize size) const {
  if (std::max(size.width, size.height) > longestAspect * std::min(size.width, size.height)) {
    fail("it has {}x{} pixels, but this model takes no side over {} times the other", size.width, size.height,
         longestAspect);
  }
  const int64_t token = patch_ * merge_;
  const auto side = static_cast<double>(token);
  const auto width = static_cast<double>(size.width);
  const auto height = static_cast<double>(size.height);
  const auto leastArea = static_cast<double>(limits_.least * token * token);
  const auto mostArea = static_cast<double>(limits_.mostPerImage * token * token);

  // The order of these operations is the processor's, since a last bit can decide a whole row of tokens.
  int64_t rows = std::llrint(height / side);
  int64_t columns = std::llrint(width / side);
  if (rows * columns > limits_.mostPerImage) {
    const double excess = std::sqrt(height * width / mostArea);
    rows = std::max(1.0, std::floor(height / excess / side));
    columns = std::max(1.0, std::floor(width / excess / side));
  } else if (rows * columns < limits_.least) {
    const double shortfall = std::sqrt(leastArea / (height * width));
    rows = std::ceil(height * shortfall / side);
    columns = std::ceil(width * shortfall / side);
  }
  // Rounding up can pass the limit for one image, as it does in the processor, but must not pass the engine's.
  while (rows * columns > limits_.most) --(rows > columns ? rows : columns);
  return {size, {columns * token, rows * token}, rows * merge_, columns * merge_, rows * columns};
}

Shapes Qwen2Vl::shapes(const Extent& extent) const {
  const int64_t patches = extent.units * patchesPerToken();
  Shapes shapes{{"input", {patches, 3 * frames_ * patch_ * patch_}},
                {"rotary_pos_emb", {patches, 2 * std::ssize(frequencies_)}},
                // Its length is a hint for NVIDIA's kernel, which Tenon's has no use for.
                {"max_seqlen_carrier", {1}}};
  imageSegments.addShapes(extent.images, patches, shapes);
  return shapes;
}

std::vector<Point> Qwen2Vl::patchOrder(const Layout& layout) const {
  std::vector<Point> order;
  order.reserve(layout.rows * layout.columns);
  for (int64_t top = 0; top < layout.rows; top += merge_) {
    for (int64_t left = 0; left < layout.columns; left += merge_) {
      for (int64_t k = 0; k < patchesPerToken(); ++k) order.push_back({left + k % merge_, top + k / merge_});
    }
  }
  return order;
}

void Qwen2Vl::writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                         Workspace& workspace) const {
  workspace.resizer.resize(image, layout.resized, filter_, workspace.first);
  const int64_t index = firstUnit * patchesPerToken();
  std::byte* pixels = inputs.at("input").at(index * 3 * frames_ * patch_ * patch_);
  const InputBuffer& rotary = inputs.at("rotary_pos_emb");
  const size_t half = frequencies_.size();
  const std::vector<Point> order = patchOrder(layout);
  std::vector<float> angles(order.size() * 2 * half);
  for (float* row = angles.data(); const auto [x, y] : order) {
    pixels = normalizer_.write(workspace.first, {x * patch_, y * patch_}, {patch_, patch_}, pixels, frames_);
    for (size_t k = 0; k < half; ++k) {
      row[k] = static_cast<float>(y) * frequencies_[k];
      row[half + k] = static_cast<float>(x) * frequencies_[k];
    }
    row += 2 * half;
  }
  rotary.write(index * 2 * half, angles);
}

void Qwen2Vl::writeTables(std::span<const Layout> layouts, const InputBuffers& inputs) const {
  std::vector<int64_t> offsets{0};
  for (const Layout& layout : layouts) offsets.push_back(offsets.back() + layout.rows * layout.columns);
  imageSegments.write(offsets, inputs);
}

void Qwen2Vl::SegmentInputs::expectIn(const Model& model) const {
  if (model.findInput(maskName) == nullptr) model.input(offsetsName, 1);
}

void Qwen2Vl::SegmentInputs::addShapes(int64_t segments, int64_t patches, Shapes& shapes) const {
  shapes[maskName] = {1, patches, patches};
  shapes[offsetsName] = shapes[keyOffsetsName] = {segments + 1};
}

void Qwen2Vl::SegmentInputs::write(const std::vector<int64_t>& offsets, const InputBuffers& inputs) const {
  for (const char* name : {offsetsName, keyOffsetsName}) {
    if (inputs.contains(name)) inputs.at(name).write(0, offsets);
  }
  if (!inputs.contains(maskName)) return;
  const InputBuffer& mask = inputs.at(maskName);
  const int64_t patches = offsets.back();
  for (size_t segment = 0; segment + 1 < offsets.size(); ++segment) {
    const int64_t first = offsets[segment];
    std::vector<float> row(patches, maskedOut);
    std::fill(row.begin() + first, row.begin() + offsets[segment + 1], 0);
    mask.write(first * patches, row);
    for (int64_t query = first + 1; query < offsets[segment + 1]; ++query) {
      std::copy(mask.at(first * patches), mask.at((first + 1) * patches), mask.at(query * patches));
    }
  }
}

std::unique_ptr<Family> makeQwen2Vl(const Model& model) { return std::make_unique<Qwen2Vl>(model); }

}  // namespace tenon::visual
