// The table of families, and the checks that all of them share.
#include "visual/family.h"

#include <algorithm>

namespace tenon::visual {
namespace {

const std::vector<FamilyEntry>& families() {
  static const std::vector<FamilyEntry> table{
      {"Qwen2-VL", {"qwen2_vl"}, makeQwen2Vl, true},
      {"Qwen2.5-VL", {"qwen2_5_vl"}, makeQwen25Vl, true},
      {"Qwen3-VL", {"qwen3_vl", "qwen3_vl_moe"}, makeQwen3Vl, true},
      {"InternVL", {"internvl"}, makeInternVl},
      {"Phi-4-MM", {"phi4mm", "phi4_multimodal"}, makePhi4Mm},
      {"SmolVLM", {"smolvlm", "idefics3"}, makeSmolVlm, true},
      {"CLIP", {"clip"}, makeClip},
      {"SigLIP", {"siglip"}, makeSiglip},
      {"DINOv2", {"dinov2"}, makeDinov2, true},
      {"ViT", {"vit"}, makeVit},
      {"LLaVA", {"llava"}, makeLlava},
      {"Gemma 3", {"gemma3"}, makeGemma3},
  };
  return table;
}

const FamilyEntry* familyNamed(std::string_view type) {
  for (const std::string_view suffix : {"_vision_model", "_vision"}) {
    if (type.ends_with(suffix)) type.remove_suffix(suffix.size());
  }
  for (const FamilyEntry& family : families()) {
    if (std::ranges::count(family.modelTypes, type) > 0) return &family;
  }
  return nullptr;
}

}  // namespace

Extent& Extent::operator+=(const Layout& layout) {
  images += 1;
  units += layout.units;
  windows += layout.windows;
  return *this;
}

const FamilyEntry& findFamily(const Model& model) {
  constexpr std::string_view key = "model_type";
  const FamilyEntry* outer = familyNamed(model.config.text(key));
  if (outer != nullptr) return *outer;
  // Many models wrap a plain CLIP or SigLIP tower, and cut images up in ways of their own.
  const std::string tower = model.vision.text(key);
  const bool mayBeWrapped = model.config.has(key) && tower.ends_with("_vision_model");
  if (const FamilyEntry* inner = familyNamed(tower); inner != nullptr && !mayBeWrapped) return *inner;

  std::string known;
  for (const FamilyEntry& family : families()) {
    for (const std::string_view type : family.modelTypes) known += fmt::format("{}{}", known.empty() ? "" : ", ", type);
  }
  (tower.empty() || mayBeWrapped ? model.config : model.vision).refuse(key, "one of " + known);
}

Shapes inputShapes(const Family& family, const std::vector<TensorInfo>& inputs, const Extent& extent) {
  Shapes known = family.shapes(extent);
  Shapes shapes;
  for (const TensorInfo& input : inputs) {
    if (!shapes.insert(known.extract(input.name)).inserted) {
      fail("the graph has an input '{}', which its family does not have; see docs/visual.md", input.name);
    }
  }
  return shapes;
}

}  // namespace tenon::visual
