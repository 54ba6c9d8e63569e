#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <utility>

#include "media/decoders.h"

namespace samovar {
namespace {

void check_webp_status(VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status == VP8_STATUS_NOT_ENOUGH_DATA) refuse_damaged_picture("WebP", kEndsEarly);
  if (status != VP8_STATUS_OK) refuse_damaged_picture("WebP", "its data is damaged");
}

class WebpReader {
 public:
  explicit WebpReader(std::string_view file) {
    const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
    check_webp_status(WebPGetFeatures(data.bytes, data.size, &features_));
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    chunks_.reset(WebPDemuxPartial(&data, &state));
    if (state == WEBP_DEMUX_PARSE_ERROR || !chunks_) refuse_damaged_picture("WebP", "its chunks are damaged");
    if (state != WEBP_DEMUX_DONE) refuse_damaged_picture("WebP", kEndsEarly);
  }

  PictureHeader header() const {
    return {canvas_size(), {.exif = chunk("EXIF"), .xmp = chunk("XMP ")}, library_bytes()};
  }

  // The first frame of an animation may cover only a part of the canvas.
  Picture decode() const {
    WebPIterator frame;
    WebPDecoderConfig config;
    if (!WebPDemuxGetFrame(chunks_.get(), 1, &frame)) refuse_damaged_picture("WebP", "it has no frame");
    if (!WebPInitDecoderConfig(&config)) refuse_damaged_picture("WebP", "libwebp is of another version");

    const PictureSize size = canvas_size();
    const size_t channels = features_.has_alpha ? 4 : 3;
    const LibraryMemory lossless_pixels(library_bytes());
    std::vector<uint8_t> pixels(channels * size.width * size.height);
    const size_t start = channels * (frame.y_offset * size.width + frame.x_offset);
    config.output.colorspace = features_.has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {&pixels[start], static_cast<int>(channels * size.width), pixels.size() - start};
    check_webp_status(WebPDecode(frame.fragment.bytes, frame.fragment.size, &config));
    if (features_.has_alpha) return lay_on_white(size, std::move(pixels));
    return {size, std::move(pixels)};
  }

 private:
  PictureSize canvas_size() const {
    return {WebPDemuxGetI(chunks_.get(), WEBP_FF_CANVAS_WIDTH), WebPDemuxGetI(chunks_.get(), WEBP_FF_CANVAS_HEIGHT)};
  }

  size_t library_bytes() const {
    const bool is_lossy_and_opaque = features_.format == 1 && !features_.has_alpha;
    return is_lossy_and_opaque ? 0 : 5 * canvas_size().width * canvas_size().height;
  }

  std::string_view chunk(const char* name) const {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(chunks_.get(), name, 1, &found)) return {};
    return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
  }

  WebPBitstreamFeatures features_{};
  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks_{nullptr, WebPDemuxDelete};
};

}  // namespace

PictureHeader read_webp_header(std::string_view file) { return WebpReader(file).header(); }

Picture decode_webp(std::string_view file) { return WebpReader(file).decode(); }

}  // namespace samovar
