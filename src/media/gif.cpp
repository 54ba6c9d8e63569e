#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "media/decoders.h"

namespace samovar {
namespace {

class GifReader {
 public:
  // Reads up to the pixels of the first frame.
  explicit GifReader(std::string_view file) : unread_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) refuse(error);
    while (true) {
      GifRecordType record = UNDEFINED_RECORD_TYPE;
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == IMAGE_DESC_RECORD_TYPE) break;
      if (record != EXTENSION_RECORD_TYPE) refuse_damaged_picture("GIF", "it has no frame");
      read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    if (frame().Width == 0 || frame().Height == 0) refuse_damaged_picture("GIF", "its first frame is empty");
  }

  // The screen grows to hold a frame that sticks out.
  PictureSize size() const {
    return {static_cast<size_t>(std::max(gif_->SWidth, frame().Left + frame().Width)),
            static_cast<size_t>(std::max(gif_->SHeight, frame().Top + frame().Height))};
  }

  Picture decode() {
    const std::vector<uint8_t> indices = read_indices();
    const Palette colors = palette();
    Picture picture{size(), std::vector<uint8_t>(3 * indices.size())};
    uint8_t* rgb = picture.pixels.data();
    for (const uint8_t index : indices) {
      std::memcpy(rgb, &colors[index], 3);
      rgb += 3;
    }
    return picture;
  }

 private:
  using Palette = std::array<GifColorType, 256>;

  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  const GifImageDesc& frame() const { return gif_->Image; }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // its length, and then its bytes
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control;
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && DGifExtensionToGCB(block[0], block + 1, &control)) {
      transparent_index_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  // [line][column]. Around the frame, the screen is transparent if the frame has such an index, or has the first
  // colour.
  std::vector<uint8_t> read_indices() {
    const size_t width = size().width;
    std::vector<uint8_t> indices(width * size().height, std::max(transparent_index_, 0));
    const auto read_lines = [&](int first, int step) {
      for (int line = first; line < frame().Height; line += step) {
        check(DGifGetLine(gif_.get(), &indices[(frame().Top + line) * width + frame().Left], frame().Width));
      }
    };
    if (frame().Interlace) {
      read_lines(0, 8);
      for (const int step : {8, 4, 2}) read_lines(step / 2, step);
    } else {
      read_lines(0, 1);
    }
    return indices;
  }

  Palette palette() const {
    Palette colors{};
    if (const ColorMapObject* map = frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap) {
      std::copy_n(map->Colors, map->ColorCount, colors.begin());
    } else {
      for (size_t index = 0; index < colors.size(); ++index) {
        const auto grey = static_cast<GifByteType>(index);
        colors[index] = {grey, grey, grey};
      }
    }
    if (transparent_index_ != NO_TRANSPARENT_COLOR) colors[transparent_index_] = {255, 255, 255};
    return colors;
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(gif_->Error);
  }

  [[noreturn]] void refuse(int error) const {
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    if (ended_early_) refuse_damaged_picture("GIF", kEndsEarly);
    const char* cause = GifErrorString(error);
    refuse_damaged_picture("GIF", cause != nullptr ? cause : "its data is damaged");
  }

  static int on_read(GifFileType* gif, GifByteType* bytes, int wanted) {
    GifReader& reader = *static_cast<GifReader*>(gif->UserData);
    const auto count = static_cast<int>(reader.unread_.copy(reinterpret_cast<char*>(bytes), wanted));
    reader.unread_.remove_prefix(count);
    if (count < wanted) reader.ended_early_ = true;
    return count;
  }

  std::string_view unread_;
  bool ended_early_ = false;
  int transparent_index_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, Close> gif_;
};

}  // namespace

PictureHeader read_gif_header(std::string_view file) { return {GifReader(file).size()}; }

Picture decode_gif(std::string_view file) { return GifReader(file).decode(); }

}  // namespace samovar
