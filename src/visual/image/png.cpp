// PNG files, through libpng.
#include <png.h>

#include <cstring>

#include "support/error.h"
#include "visual/image/formats.h"

namespace tenon::visual {
namespace {

constexpr std::string_view signature = "\x89PNG\r\n\x1A\n";

class Reader {
 public:
  explicit Reader(std::string_view file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, escape, [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        unread_(file) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, read);
    guarded([&] { png_read_info(png, info); });
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  /// The library leaves `body` by a long jump, so nothing in it may have a destructor.
  template <typename Body>
  void guarded(const Body& body) {
    if (setjmp(png_jmpbuf(png)) == 0) return body();
    png_destroy_read_struct(&png, &info, nullptr);
    fail("the PNG data cannot be decoded: {}", message_);
  }

  ImageSize size() const { return {png_get_image_width(png, info), png_get_image_height(png, info)}; }

  png_structp png;
  png_infop info;

 private:
  static void escape(png_structp png, png_const_charp message) {
    static_cast<Reader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep to, size_t count) {
    std::string_view& unread = static_cast<Reader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is cut short");
    std::memcpy(to, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  std::string message_;
};

Header readHeader(std::string_view file) {
  Header header{Reader(file).size()};
  // Metadata may follow the pixels, which libpng would have to inflate to get there.
  constexpr size_t framing = 12;
  for (size_t at = signature.size(); at + framing <= file.size();) {
    const size_t length = png_get_uint_32(bytesOf(file) + at);
    const std::string_view type = file.substr(at + 4, 4);
    const std::string_view data = file.substr(at + 8, length);
    if (type == "eXIf") header.exif = data;
    if (type == "iTXt" && data.starts_with("XML:com.adobe.xmp")) header.xmp = data;
    at += framing + length;
  }
  return header;
}

void decode(std::string_view file, Bitmap& to) {
  Reader reader(file);
  to.reshape(reader.size());
  reader.guarded([&] {
    png_set_expand(reader.png);
    png_set_strip_16(reader.png);
    png_set_gray_to_rgb(reader.png);
    png_set_filler(reader.png, 0, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(reader.png);
    png_read_update_info(reader.png, reader.info);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < to.size().height; ++y) {
        png_read_row(reader.png, reinterpret_cast<png_bytep>(to.row(y)), nullptr);
      }
    }
  });
}

}  // namespace

const Format pngFormat{[](std::string_view file) { return file.starts_with(signature); }, readHeader, decode};

}  // namespace tenon::visual
