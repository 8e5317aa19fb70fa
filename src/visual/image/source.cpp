// Recognises a file's format, checks its size, and turns its pixels as its metadata asks.
#include "visual/image/source.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"
#include "visual/image/formats.h"

namespace tenon {
namespace visual {
namespace {

/// EXIF's numbers for the eight ways to store a picture. From `firstSideways` on, its rows are stored as columns.
constexpr int upright = 1;
constexpr int firstSideways = 5;
constexpr int lastOrientation = 8;

int orientationInExif(std::string exif) {
  if (exif.empty()) return 0;
  if (!exif.starts_with(exifSignature)) exif.insert(0, exifSignature);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (data == nullptr) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), bytesOf(exif), exif.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr || entry->components == 0) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_LONG) return static_cast<int>(exif_get_long(entry->data, order));
  return entry->format == EXIF_FORMAT_SHORT ? exif_get_short(entry->data, order) : 0;
}

int orientationInXmp(std::string_view xmp) {
  for (const std::string_view label : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(label);
    if (at != std::string_view::npos && at + label.size() < xmp.size()) return xmp[at + label.size()] - '0';
  }
  return 0;
}

void expectSize(ImageSize size, int64_t maxPixels) {
  if (size.width < 1 || size.height < 1) fail("it has {}x{} pixels, but must have some", size.width, size.height);
  if (size.width > maxPixels / size.height) {
    fail("it has {}x{} pixels, but the limit is {}; --maxPixels raises it", size.width, size.height, maxPixels);
  }
}

const Format& formatOf(std::string_view file) {
  if (file.empty()) fail("it is empty");
  for (const Format* format : {&jpegFormat, &pngFormat, &webpFormat}) {
    if (format->recognises(file)) return *format;
  }
  fail("it is not a JPEG, PNG or WebP file");
}

struct ImageFile {
  ImageFile(const ImageSource& source, int64_t maxPixels)
      : content(std::holds_alternative<std::filesystem::path>(source)
                    ? mapFile(std::get<std::filesystem::path>(source))
                    : SharedBytes{std::get<std::span<const std::byte>>(source), {}}),
        format(formatOf(content.text())) {
    const Header header = format.readHeader(content.text());
    expectSize(header.size, maxPixels);
    orientation = orientationInExif(header.exif);
    if (orientation == 0) orientation = orientationInXmp(header.xmp);
    if (orientation < upright || orientation > lastOrientation) orientation = upright;
    size = orientation < firstSideways ? header.size : ImageSize{header.size.height, header.size.width};
  }

  SharedBytes content;
  const Format& format;
  int orientation;
  ImageSize size;
};

/// `to` has the upright size.
void turnUpright(const Bitmap& from, int orientation, Bitmap& to) {
  const bool fromRight = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool fromBottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const Pixel* corner = from.row(fromBottom ? from.size().height - 1 : 0) + (fromRight ? from.size().width - 1 : 0);
  int64_t across = fromRight ? -1 : 1;
  int64_t down = fromBottom ? -from.stride() : from.stride();
  if (orientation >= firstSideways) std::swap(across, down);
  // In bands, so that a sideways picture's cache lines are used up before they are evicted.
  constexpr int64_t band = 64;
  const auto [width, height] = to.size();
  for (int64_t left = 0; left < width; left += band) {
    for (int64_t y = 0; y < height; ++y) {
      Pixel* row = to.row(y);
      for (int64_t x = left; x < std::min(left + band, width); ++x) row[x] = corner[y * down + x * across];
    }
  }
}

}  // namespace

ImageSize measure(const ImageSource& source, int64_t maxPixels) {
  const auto* image = std::get_if<Image>(&source);
  if (image == nullptr) return ImageFile(source, maxPixels).size;
  expectSize(image->size, maxPixels);
  if (image->pixels == nullptr) fail("its pixels are a null pointer");
  if (image->stride != 0 && image->stride / 3 < static_cast<size_t>(image->size.width)) {
    fail("its stride is {} bytes, which is too few for {} pixels", image->stride, image->size.width);
  }
  return image->size;
}

void decode(const ImageSource& source, int64_t maxPixels, Bitmap& to, Bitmap& scratch) {
  if (const auto* image = std::get_if<Image>(&source)) {
    to.reshape(measure(source, maxPixels));
    const auto [width, height] = to.size();
    for (int64_t y = 0; y < height; ++y) {
      const uint8_t* from = image->pixels + y * (image->stride != 0 ? image->stride : 3 * width);
      for (Pixel& pixel : std::span(to.row(y), width)) std::memcpy(&pixel, std::exchange(from, from + 3), 3);
    }
    return;
  }
  const ImageFile file(source, maxPixels);
  if (file.orientation == upright) return file.format.decode(file.content.text(), to);
  file.format.decode(file.content.text(), scratch);
  to.reshape(file.size);
  turnUpright(scratch, file.orientation, to);
}

}  // namespace visual

Image Image::load(const std::filesystem::path& path, int64_t maxPixels) {
  visual::Bitmap bitmap;
  visual::Bitmap scratch;
  withContext(fmt::format("image '{}'", path.string()), [&] { visual::decode(path, maxPixels, bitmap, scratch); });
  const auto [width, height] = bitmap.size();
  const auto bytes = std::make_shared<std::vector<uint8_t>>();
  bytes->reserve(3 * width * height);
  for (int64_t y = 0; y < height; ++y) {
    for (const visual::Pixel& pixel : std::span(bitmap.row(y), width)) {
      bytes->insert(bytes->end(), pixel.begin(), pixel.begin() + 3);
    }
  }
  return {bitmap.size(), bytes->data(), static_cast<size_t>(3 * width), bytes};
}

}  // namespace tenon
