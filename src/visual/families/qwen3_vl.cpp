// Qwen3-VL: it also stretches a learned square table of positions over each image, by bilinear sampling.
#include <algorithm>
#include <cmath>

#include "visual/families/qwen2_vl.h"

namespace tenon::visual {
namespace {

constexpr const char* indexName = "fast_pos_embed_idx";
constexpr const char* weightName = "fast_pos_embed_weight";
constexpr int64_t corners = 4;

class Qwen3Vl : public Qwen2Vl {
 public:
  explicit Qwen3Vl(const Model& model) : Qwen2Vl(model) {
    const int64_t positions = model.vision.integer("num_position_embeddings", 2304);
    side_ = static_cast<int64_t>(std::sqrt(static_cast<double>(positions)));
    for (const char* name : {indexName, weightName}) model.input(name, 2);
  }

  Shapes shapes(const Extent& extent) const override {
    Shapes shapes = Qwen2Vl::shapes(extent);
    shapes[indexName] = shapes[weightName] = {corners, extent.units * patchesPerToken()};
    return shapes;
  }

  void writeTables(std::span<const Layout> layouts, const InputBuffers& inputs) const override {
    Qwen2Vl::writeTables(layouts, inputs);
    std::vector<int64_t> indices;
    std::vector<float> weights;
    for (int64_t corner = 0; corner < corners; ++corner) {
      for (const Layout& layout : layouts) {
        for (const auto [x, y] : patchOrder(layout)) {
          const Neighbour row = neighbour(y, layout.rows, corner / 2 != 0);
          const Neighbour column = neighbour(x, layout.columns, corner % 2 != 0);
          indices.push_back(row.index * side_ + column.index);
          weights.push_back(row.weight * column.weight);
        }
      }
    }
    inputs.at(indexName).write(0, indices);
    inputs.at(weightName).write(0, weights);
  }

 private:
  struct Neighbour {
    int64_t index;
    float weight;
  };

  /// The entry before or after a patch along one axis, on which the first and last patches fall on the table's ends.
  Neighbour neighbour(int64_t patch, int64_t patches, bool after) const {
    const float place = static_cast<float>(patch * (side_ - 1)) / static_cast<float>(std::max<int64_t>(patches - 1, 1));
    const auto before = static_cast<int64_t>(place);
    const float fraction = place - static_cast<float>(before);
    return after ? Neighbour{std::min(before + 1, side_ - 1), fraction} : Neighbour{before, 1 - fraction};
  }

  int64_t side_;
};

}  // namespace

std::unique_ptr<Family> makeQwen3Vl(const Model& model) { return std::make_unique<Qwen3Vl>(model); }

}  // namespace tenon::visual
