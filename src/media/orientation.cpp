#include "media/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <string>

namespace samovar {
namespace {

// libexif copies the value of each tag, and thousands of tags can all point at the same 64 KiB. It leaves out those
// that it gets no memory for, and an orientation takes two bytes.
void* allocate_if_small(ExifLong bytes) {
  constexpr ExifLong kLargestBlock = 256;
  return bytes <= kLargestBlock ? std::calloc(bytes, 1) : nullptr;
}

void* reallocate(void* block, ExifLong bytes) { return std::realloc(block, bytes); }

std::optional<unsigned> exif_orientation(std::string_view exif) {
  constexpr size_t kLongestExif = 0xFFFF;  // libexif reads no further
  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  if (exif.empty()) return std::nullopt;
  const std::string block = std::string(kExifPrefix).append(exif.substr(0, kLongestExif));

  const std::unique_ptr<ExifMem, decltype(&exif_mem_unref)> memory(
      exif_mem_new(allocate_if_small, reallocate, std::free), exif_mem_unref);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new_mem(memory.get()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // which would invent missing tags
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(block.data()), block.size());

  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return std::nullopt;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) return exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) return exif_get_long(entry->data, order);
  return std::nullopt;
}

std::optional<unsigned> xmp_orientation(std::string_view xmp) {
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(start);
    if (at != xmp.npos && at + start.size() < xmp.size()) return xmp[at + start.size()] - '0';
  }
  return std::nullopt;
}

}  // namespace

Orientation orientation_in(const PictureMetadata& metadata) {
  constexpr std::array<Orientation, 8> kOrientations = {{
      {},
      {.from_right = true},
      {.from_right = true, .from_bottom = true},
      {.from_bottom = true},
      {.swaps_axes = true},
      {.swaps_axes = true, .from_bottom = true},
      {.swaps_axes = true, .from_right = true, .from_bottom = true},
      {.swaps_axes = true, .from_right = true},
  }};
  const unsigned code = exif_orientation(metadata.exif).value_or(xmp_orientation(metadata.xmp).value_or(1));
  return code >= 1 && code <= kOrientations.size() ? kOrientations[code - 1] : Orientation{};
}

PictureSize upright(PictureSize stored, Orientation orientation) {
  return orientation.swaps_axes ? PictureSize{stored.height, stored.width} : stored;
}

Picture upright(Picture stored, Orientation orientation) {
  if (orientation == Orientation{}) return stored;
  constexpr size_t kBandColumns = 64;  // so that the lines which a band touches stay in the cache
  const auto [width, height] = stored.size;
  Picture turned{upright(stored.size, orientation), std::vector<uint8_t>(stored.pixels.size())};
  const uint8_t* from = stored.pixels.data();
  uint8_t* to = turned.pixels.data();
  for (size_t band = 0; band < width; band += kBandColumns) {
    const size_t band_end = std::min(band + kBandColumns, width);
    for (size_t line = 0; line < height; ++line) {
      const size_t y = orientation.from_bottom ? height - 1 - line : line;
      for (size_t column = band; column < band_end; ++column) {
        const size_t x = orientation.from_right ? width - 1 - column : column;
        const size_t place = orientation.swaps_axes ? x * height + y : y * width + x;
        std::memcpy(to + 3 * place, from + 3 * (line * width + column), 3);
      }
    }
  }
  return turned;
}

}  // namespace samovar
