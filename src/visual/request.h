// The plan of one request, made from the images' headers before any is decoded.
#pragma once

#include "support/thread_pool.h"
#include "tenon/visual_runner.h"
#include "visual/family.h"

namespace tenon::visual {

/// The images of one run.
struct Batch {
  size_t firstImage;
  /// Counted through the whole request.
  int64_t firstUnit;
  Extent extent = {};
};

struct Request {
  /// `rowsPerUnit` is that of the embedding.
  Request(const std::vector<ImageSource>& sources, const Family& family, int64_t rowsPerUnit, int64_t maxPixels,
          ThreadPool& pool);

  /// Runs `body`, and names the image in any error.
  void about(size_t image, const std::function<void()>& body) const;

  const std::vector<ImageSource>& sources;
  std::vector<Layout> layouts;
  std::vector<ImageInfo> images;
  /// Each image's place in its batch.
  std::vector<int64_t> firstUnits;
  std::vector<Batch> batches;
  int64_t units = 0;
  int64_t tokens = 0;
};

}  // namespace tenon::visual
