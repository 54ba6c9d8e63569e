#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/sizes.h"
#include "media/decoders.h"

namespace samovar {
namespace {

// Metadata may follow the pixels, and libpng would reach it only by decoding them. So this steps from chunk to chunk.
PictureMetadata png_metadata(std::string_view file) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;  // a chunk's length and type, and after its data a checksum
  PictureMetadata metadata;
  for (size_t at = kSignatureBytes; at + kFrameBytes <= file.size();) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    const std::string_view type = file.substr(at + 4, 4);
    const std::string_view data = file.substr(at + 8, length);
    if (type == "IEND") break;
    if (type == "eXIf") metadata.exif = data;
    if (type == "iTXt" && data.starts_with("XML:com.adobe.xmp")) metadata.xmp = data;
    at += kFrameBytes + length;
  }
  return metadata;
}

class PngReader {
 public:
  explicit PngReader(std::string_view file) : unread_(file) {
    png_ = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, this, on_error, on_warning, this, allocate, nullptr);
    info_ = png_create_info_struct(png_);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  PictureSize read_size() {
    if (info_ == nullptr) throw std::bad_alloc();
    call_library([&] {
      png_set_read_fn(png_, this, on_read);
      // Skips all but the pixels, the palette and the transparency. Text and colour profiles are then never inflated,
      // so they may have any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png_, 0);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // the caller has limits of its own
      png_read_info(png_, info_);
    });
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
  }

  Picture decode() {
    const PictureSize size = read_size();
    std::vector<uint8_t> pixels = read_lines(size.height);
    if (png_get_channels(png_, info_) == 4) return lay_on_white(size, std::move(pixels));
    return {size, std::move(pixels)};
  }

  void check() {
    read_size();
    read_lines(1);
  }

 private:
  // Reads all lines, as RGB or RGBA, into a ring of `kept` lines.
  std::vector<uint8_t> read_lines(size_t kept) {
    const size_t height = png_get_image_height(png_, info_);
    // After the last line libpng inflates all the data that is left, which can be a thousand times the file.
    const size_t most_for_a_line = 2 * png_get_rowbytes(png_, info_) + 256 * kKiB;
    int passes = 0;
    call_library([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t line_bytes = png_get_rowbytes(png_, info_);
    std::vector<uint8_t> pixels(line_bytes * kept);
    call_library([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (size_t line = 0; line < height; ++line) {
          may_read_ = most_for_a_line;
          png_read_row(png_, &pixels[line % kept * line_bytes], nullptr);
        }
      }
    });
    return pixels;
  }

  // libpng reports an error by a longjmp to here, so `calls` may hold no object with a destructor.
  template <class Calls>
  void call_library(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      if (lacks_memory_) throw std::bad_alloc();
      refuse_damaged_picture("PNG", cause_);
    }
    calls();
  }

  static PngReader& reader_of(png_structp png) { return *static_cast<PngReader*>(png_get_error_ptr(png)); }

  [[noreturn]] static void on_error(png_structp png, const char* cause) {
    std::snprintf(reader_of(png).cause_, sizeof(cause_), "%s", cause);
    png_longjmp(png, 1);
  }

  static void on_warning(png_structp, const char*) {}  // none is about the pixels

  static void* allocate(png_structp png, png_alloc_size_t bytes) {
    void* block = std::malloc(bytes);
    if (block == nullptr) reader_of(png).lacks_memory_ = true;
    return block;
  }

  static void on_read(png_structp png, png_bytep bytes, size_t count) {
    PngReader& reader = reader_of(png);
    if (count > reader.unread_.size()) on_error(png, kEndsEarly);
    if (count > reader.may_read_) on_error(png, "it has far more data than pixels");
    std::memcpy(bytes, reader.unread_.data(), count);
    reader.unread_.remove_prefix(count);
    reader.may_read_ -= count;
  }

  std::string_view unread_;
  size_t may_read_ = SIZE_MAX;
  bool lacks_memory_ = false;
  char cause_[200] = {};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

PictureHeader read_png_header(std::string_view file) { return {PngReader(file).read_size(), png_metadata(file)}; }

Picture decode_png(std::string_view file) { return PngReader(file).decode(); }

void check_png(std::string_view file) { PngReader(file).check(); }

}  // namespace samovar
