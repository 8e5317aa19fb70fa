// Qwen2-VL, on which the later Qwen families build: images of any size, packed into one sequence of patches.
#pragma once

#include "visual/family.h"
#include "visual/processor.h"

namespace tenon::visual {

class Qwen2Vl : public Family {
 public:
  explicit Qwen2Vl(const Model& model);

  int64_t tokensPerUnit() const override { return 1; }
  Limits limits() const override;
  Layout layOut(ImageSize size) const override;
  Shapes shapes(const Extent& extent) const override;
  void writeImage(const Bitmap& image, const Layout& layout, int64_t firstUnit, const InputBuffers& inputs,
                  Workspace& workspace) const override;
  void writeTables(std::span<const Layout> layouts, const InputBuffers& inputs) const override;

 protected:
  /// The inputs through which the three generations of exports learn which patches attend to each other.
  struct SegmentInputs {
    /// Throws if the graph has none of them.
    void expectIn(const Model& model) const;
    void addShapes(int64_t segments, int64_t patches, Shapes& shapes) const;
    /// `offsets` has each segment's first patch, and then the number of patches.
    void write(const std::vector<int64_t>& offsets, const InputBuffers& inputs) const;

    const char* maskName;
    const char* offsetsName;
    const char* keyOffsetsName;
  };

  int64_t patchesPerToken() const { return merge_ * merge_; }

  /// The column and row of each patch, in the order of the input: token by token.
  std::vector<Point> patchOrder(const Layout& layout) const;

  int64_t patch_;
  /// Patches along each side of a token.
  int64_t merge_;

 private:
  static constexpr SegmentInputs imageSegments{"attention_mask", "cu_seqlens", "kv_lengths"};

  int64_t frames_;
  Limits limits_;
  Filter filter_;
  Normalizer normalizer_;
  /// Of the rotary embedding, along one axis.
  std::vector<float> frequencies_;
};

}  // namespace tenon::visual
