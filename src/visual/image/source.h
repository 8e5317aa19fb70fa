// From an ImageSource to upright pixels.
#pragma once

#include "visual/image/bitmap.h"

namespace tenon::visual {

/// The upright size, from the header alone. Throws if it has more than `maxPixels`.
ImageSize measure(const ImageSource& source, int64_t maxPixels);

void decode(const ImageSource& source, int64_t maxPixels, Bitmap& to, Bitmap& scratch);

}  // namespace tenon::visual
