// JPEG files, through libjpeg-turbo.
#include <csetjmp>
#include <cstdio>
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "support/error.h"
#include "visual/image/formats.h"

namespace tenon::visual {
namespace {

class Decompressor {
 public:
  explicit Decompressor(std::string_view file) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = escape;
    errors_.emit_message = escapeIfPixelsAreLost;
    guarded([&] {
      jpeg_create_decompress(&info);
      jpeg_mem_src(&info, bytesOf(file), file.size());
      jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info, TRUE);
    });
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  /// The library leaves `body` by a long jump, so nothing in it may have a destructor.
  template <typename Body>
  void guarded(const Body& body) {
    if (setjmp(landing_) == 0) return body();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message.data());
    jpeg_destroy_decompress(&info);
    fail("the JPEG data cannot be decoded: {}", message.data());
  }

  ImageSize size() const { return {info.image_width, info.image_height}; }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void escape(j_common_ptr common) {
    std::longjmp(static_cast<Decompressor*>(common->client_data)->landing_, 1);
  }

  /// The library only warns of these, and goes on with made-up pixels.
  static void escapeIfPixelsAreLost(j_common_ptr common, int level) {
    for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
      if (level < 0 && common->err->msg_code == code) escape(common);
    }
  }

  jpeg_error_mgr errors_{};
  std::jmp_buf landing_{};
};

Header readHeader(std::string_view file) {
  const Decompressor jpeg(file);
  Header header{jpeg.size()};
  for (jpeg_saved_marker_ptr marker = jpeg.info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(exifSignature) && header.exif.empty()) header.exif = data;
    if (data.starts_with("http://ns.adobe.com/xap/")) header.xmp = data;
  }
  return header;
}

/// Inks are stored inverted, as Adobe's programs write them, so each is the share of light that it lets through.
void inksToLight(std::span<Pixel> pixels) {
  for (Pixel& pixel : pixels) {
    for (size_t channel = 0; channel < 3; ++channel) pixel[channel] = (pixel[channel] * pixel[3] + 127) / 255;
  }
}

void decode(std::string_view file, Bitmap& to) {
  Decompressor jpeg(file);
  const bool hasInks = jpeg.info.num_components == 4;
  jpeg.info.out_color_space = hasInks ? JCS_CMYK : JCS_EXT_RGBX;
  to.reshape(jpeg.size());
  jpeg.guarded([&] {
    jpeg_start_decompress(&jpeg.info);
    while (jpeg.info.output_scanline < jpeg.info.output_height) {
      Pixel* row = to.row(jpeg.info.output_scanline);
      auto* samples = reinterpret_cast<JSAMPROW>(row);
      jpeg_read_scanlines(&jpeg.info, &samples, 1);
      if (hasInks) inksToLight({row, jpeg.info.output_width});
    }
  });
}

}  // namespace

const Format jpegFormat{[](std::string_view file) { return file.starts_with("\xFF\xD8\xFF"); }, readHeader, decode};

}  // namespace tenon::visual
