#include <algorithm>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs FILE
#include <memory>

#include <jpeglib.h>

#include <jerror.h>  // after jpeglib.h, whose settings decide how the messages are numbered

#include "media/decoders.h"

namespace samovar {
namespace {

// Each scan of a progressive file is a pass over the whole picture, and can take a few bytes. Encoders write about 10.
constexpr int kMaxJpegScans = 64;

// Cameras and editors write files with these faults, and the pixels are whole.
bool is_harmless_warning(int code) {
  return code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
         code == JWRN_NOT_SEQUENTIAL;
}

// A CMYK file holds what each ink lets through, as Adobe's programs write it.
void inks_to_rgb(const uint8_t* inks, size_t count, uint8_t* rgb) {
  for (size_t pixel = 0; pixel < count; ++pixel, inks += 4, rgb += 3) {
    for (size_t channel = 0; channel < 3; ++channel) rgb[channel] = (inks[channel] * inks[3] + 127) / 255;
  }
}

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
    call_library([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, on_metadata);
      jpeg_read_header(&jpeg_, TRUE);
    });
  }

  PictureHeader header() { return {{jpeg_.image_width, jpeg_.image_height}, metadata_, coefficient_bytes()}; }

  Picture decode() {
    const PictureSize size = header().size;
    Picture picture{size, std::vector<uint8_t>(3 * size.width * size.height)};
    read_lines(picture.pixels.data(), 3 * size.width);
    return picture;
  }

  // At an eighth of the size, libjpeg still reads all the data, but has next to nothing to transform.
  void check() {
    std::vector<uint8_t> line(3 * header().size.width);
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = 8;
    read_lines(line.data(), 0);
  }

 private:
  // With a `stride` of 0, each line overwrites the last.
  void read_lines(uint8_t* pixels, size_t stride) {
    const bool has_inks = jpeg_.num_components == 4;
    jpeg_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    const LibraryMemory coefficients(coefficient_bytes());
    std::vector<uint8_t> inks(has_inks ? 4 * size_t{jpeg_.image_width} : 0);
    call_library([&] {
      jpeg_start_decompress(&jpeg_);
      for (size_t line = 0; line < jpeg_.output_height; ++line) {
        uint8_t* rgb = pixels + line * stride;
        uint8_t* decoded = has_inks ? inks.data() : rgb;
        jpeg_read_scanlines(&jpeg_, &decoded, 1);
        if (has_inks) inks_to_rgb(decoded, jpeg_.output_width, rgb);
      }
    });
  }

  // libjpeg reports an error by a longjmp to here, so `calls` may hold no object with a destructor.
  template <class Calls>
  void call_library(const Calls& calls) {
    if (setjmp(on_failure_) != 0) refuse();
    calls();
  }

  [[noreturn]] void refuse() {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (errors_.msg_code == JWRN_JPEG_EOF) refuse_damaged_picture("JPEG", kEndsEarly);
    if (jpeg_.input_scan_number > kMaxJpegScans) refuse_damaged_picture("JPEG", "it has too many progressive scans");
    char cause[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), cause);
    refuse_damaged_picture("JPEG", cause);
  }

  // With several scans, libjpeg holds the DCT coefficients of the whole picture.
  size_t coefficient_bytes() {
    if (!jpeg_has_multiple_scans(&jpeg_)) return 0;
    size_t blocks = 0;
    for (int index = 0; index < jpeg_.num_components; ++index) {
      blocks += size_t{jpeg_.comp_info[index].width_in_blocks} * jpeg_.comp_info[index].height_in_blocks;
    }
    return blocks * sizeof(JBLOCK);
  }

  static JpegReader& reader_of(void* client_data) { return *static_cast<JpegReader*>(client_data); }

  [[noreturn]] static void on_error(j_common_ptr jpeg) { std::longjmp(reader_of(jpeg->client_data).on_failure_, 1); }

  // Of damaged data libjpeg only warns, and fills the rest of the picture with grey.
  static void on_message(j_common_ptr jpeg, int level) {
    const bool is_warning = level < 0;
    if (is_warning && !is_harmless_warning(jpeg->err->msg_code)) on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    if (reader_of(jpeg->client_data).jpeg_.input_scan_number > kMaxJpegScans) on_error(jpeg);
  }

  // Reads an APP1 segment in place. jpeg_save_markers() would take time quadratic in their number.
  static boolean on_metadata(j_decompress_ptr jpeg) {
    constexpr std::string_view kXmpPrefix = "http://ns.adobe.com/xap/1.0/";
    jpeg_source_mgr& source = *jpeg->src;
    if (source.bytes_in_buffer < 2) ERREXIT(jpeg, JWRN_JPEG_EOF);
    const size_t length = std::max(source.next_input_byte[0] * 256 + source.next_input_byte[1], 2);  // with these two
    if (source.bytes_in_buffer < length) ERREXIT(jpeg, JWRN_JPEG_EOF);
    const std::string_view segment(reinterpret_cast<const char*>(source.next_input_byte) + 2, length - 2);
    source.skip_input_data(jpeg, static_cast<long>(length));

    PictureMetadata& metadata = reader_of(jpeg->client_data).metadata_;
    if (metadata.exif.empty() && segment.starts_with(kExifPrefix)) metadata.exif = segment;
    if (segment.starts_with(kXmpPrefix)) metadata.xmp = segment;
    return TRUE;
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct jpeg_{};
  std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup_{&jpeg_, jpeg_destroy_decompress};
  std::jmp_buf on_failure_;
  PictureMetadata metadata_;
};

}  // namespace

PictureHeader read_jpeg_header(std::string_view file) { return JpegReader(file).header(); }

Picture decode_jpeg(std::string_view file) { return JpegReader(file).decode(); }

void check_jpeg(std::string_view file) { JpegReader(file).check(); }

}  // namespace samovar
