// The decoders of the four picture formats, one in each of jpeg.cpp, png.cpp, webp.cpp and gif.cpp, and what they
// share. A decoder gives the picture as it is stored. Its caller checks the header's size first, and turns the picture
// after.
#pragma once

#include <new>
#include <string_view>

#include "media/orientation.h"
#include "media/picture.h"

namespace samovar {

struct PictureHeader {
  PictureSize size;
  PictureMetadata metadata;
  size_t library_bytes = 0;  // what the library holds while it decodes, beside the pixels
};

PictureHeader read_jpeg_header(std::string_view file);
PictureHeader read_png_header(std::string_view file);
PictureHeader read_webp_header(std::string_view file);
PictureHeader read_gif_header(std::string_view file);

Picture decode_jpeg(std::string_view file);
Picture decode_png(std::string_view file);
Picture decode_webp(std::string_view file);
Picture decode_gif(std::string_view file);

// These find the same damage as decoding does, and keep no pixels.
void check_jpeg(std::string_view file);
void check_png(std::string_view file);

constexpr const char* kEndsEarly = "it ends too early";

[[noreturn]] void refuse_damaged_picture(std::string_view format, std::string_view cause);

// `rgba` is [line][column][red, green, blue, alpha].
Picture lay_on_white(PictureSize size, std::vector<uint8_t> rgba);

// While it exists, it counts against the thread's HeapLimit in place of what a C library takes from malloc. The block
// is never written, so it takes only address space.
class LibraryMemory {
 public:
  explicit LibraryMemory(size_t bytes) : block_(::operator new(bytes)) {}
  LibraryMemory(const LibraryMemory&) = delete;
  LibraryMemory& operator=(const LibraryMemory&) = delete;
  ~LibraryMemory() { ::operator delete(block_); }

 private:
  void* block_;
};

}  // namespace samovar
