// FP32 matrix products by oneDNN, always on the calling thread. Nothing else includes oneDNN's headers.
#pragma once

#include <memory>

#include "cpu/loops.h"

namespace tenon::cpu {

/// result = scale * a b', plus the old result if `accumulates`, from a [rows, depth] and b [columns, depth]. The
/// result's rows are contiguous, and so are those or the columns of each operand.
void multiply(const View& result, const View& a, const View& b, int64_t rows, int64_t columns, int64_t depth,
              float scale = 1, bool accumulates = false);

/// Multiplies dense [rows, depth] by packed [columns, depth] into dense [rows, columns]. Packed weights are panels of
/// panelWidth() columns, each [depth, panelWidth()], with zeros that round both extents up to that width. The layout is
/// the same for any number of rows, and any run of panels is a packed matrix too.
class PackedProduct {
 public:
  /// Zero if oneDNN has no fast kernel for packed weights on this processor.
  static int64_t panelWidth();

  PackedProduct(int64_t rows, int64_t columns, int64_t depth);

  size_t scratchBytes() const;
  void run(float* result, const float* a, const float* weights, void* scratch) const;

 private:
  struct Primitive;
  std::shared_ptr<const Primitive> primitive_;
};

}  // namespace tenon::cpu
