// Allocating and padding bitmaps.
#include "visual/image/bitmap.h"

#include <algorithm>
#include <utility>

namespace tenon::visual {

void Bitmap::reshape(ImageSize size) {
  size_ = size;
  const int64_t count = stride() * size.height;
  if (count <= capacity_) return;
  const int64_t grown = std::max(count, std::exchange(capacity_, 0) * 2);
  pixels_ = std::make_unique_for_overwrite<Pixel[]>(grown);
  capacity_ = grown;
}

void Bitmap::compose(ImageSize size, Pixel background, const Bitmap& picture, Point at) {
  reshape(size);
  const int64_t left = std::max<int64_t>(at.x, 0);
  const int64_t right = std::min(at.x + picture.size().width, size.width);
  for (int64_t y = 0; y < size.height; ++y) {
    std::fill_n(row(y), size.width, background);
    if (y < at.y || y >= at.y + picture.size().height || left >= right) continue;
    std::copy_n(picture.row(y - at.y) + (left - at.x), right - left, row(y) + left);
  }
}

}  // namespace tenon::visual
