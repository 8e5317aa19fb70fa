// WebP files, through libwebp. An animation gives its first frame.
#include <webp/demux.h>

#include <cstring>

#include "support/error.h"
#include "visual/image/formats.h"

namespace tenon::visual {
namespace {

[[noreturn]] void failOnDamage() { fail("the WebP data cannot be decoded: it is damaged or cut short"); }

std::string chunkOf(const WebPDemuxer* demuxer, const char* name) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(demuxer, name, 1, &found) == 0) return {};
  std::string data(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return data;
}

Header readHeader(std::string_view file) {
  const WebPData data{bytesOf(file), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer(WebPDemux(&data), WebPDemuxDelete);
  if (demuxer == nullptr) failOnDamage();
  return {{WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH), WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT)},
          chunkOf(demuxer.get(), "EXIF"),
          chunkOf(demuxer.get(), "XMP ")};
}

void decode(std::string_view file, Bitmap& to) {
  const WebPData data{bytesOf(file), file.size()};
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  WebPAnimInfo info;
  uint8_t* canvas = nullptr;
  int timestamp = 0;
  if (WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &canvas, &timestamp) == 0) {
    failOnDamage();
  }
  to.reshape({info.canvas_width, info.canvas_height});
  const size_t rowBytes = info.canvas_width * sizeof(Pixel);
  for (int64_t y = 0; y < to.size().height; ++y) std::memcpy(to.row(y), canvas + y * rowBytes, rowBytes);
}

bool recognises(std::string_view file) {
  return file.size() >= 12 && file.starts_with("RIFF") && file.substr(8).starts_with("WEBP");
}

}  // namespace

const Format webpFormat{recognises, readHeader, decode};

}  // namespace tenon::visual
