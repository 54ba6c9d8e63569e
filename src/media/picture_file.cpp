#include "media/picture_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"
#include "media/decoders.h"

namespace samovar {
namespace {

struct PictureFormat {
  PictureHeader (*read_header)(std::string_view file);
  Picture (*decode)(std::string_view file);
  void (*check)(std::string_view file) = nullptr;  // if there is a cheaper way than to decode
};

bool has_at(std::string_view file, size_t offset, std::string_view magic) {
  return file.substr(std::min(offset, file.size())).starts_with(magic);
}

// Names a format that people take for a picture's, or gives nothing.
std::string_view unread_format_of(std::string_view file) {
  using namespace std::string_view_literals;
  const std::string_view start = file.substr(0, 1024);
  if (has_at(file, 4, "ftyp")) {
    const std::string_view brands = start.substr(8, 32);
    const auto has_brand = [&](std::string_view brand) { return brands.find(brand) != brands.npos; };
    if (has_brand("avif") || has_brand("avis")) return "an AVIF file";
    if (has_brand("hei") || has_brand("mif1") || has_brand("msf1")) return "a HEIC file";
    return "a video";
  }
  if (file.starts_with("BM") && has_at(file, 6, "\0\0\0\0"sv)) return "a BMP file";
  if (file.starts_with("II*\0"sv) || file.starts_with("MM\0*"sv)) return "a TIFF file";
  if (file.starts_with("\xFF\x0A") || has_at(file, 4, "JXL ")) return "a JPEG XL file";
  if (file.starts_with("%PDF-")) return "a PDF file";
  if (start.find("<svg") != start.npos) return "an SVG file";
  return {};
}

// A file's first bytes decide, since names and media types are often wrong.
PictureFormat picture_format_of(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return {read_jpeg_header, decode_jpeg, check_jpeg};
  if (file.starts_with("\x89PNG")) return {read_png_header, decode_png, check_png};
  if (file.starts_with("RIFF") && has_at(file, 8, "WEBP")) return {read_webp_header, decode_webp};
  if (file.starts_with("GIF87a") || file.starts_with("GIF89a")) return {read_gif_header, decode_gif};
  if (file.empty()) fail("The picture is empty. Give the bytes of a JPEG, PNG, WebP or GIF file.");
  const std::string_view other = unread_format_of(file);
  if (other.empty()) fail("The picture is not a JPEG, PNG, WebP or GIF file. Convert it to one of these.");
  fail("The picture is {}, which samovar does not read. Convert it to JPEG, PNG, WebP or GIF.", other);
}

PictureHeader checked_header(const PictureFormat& format, std::string_view file) {
  const PictureHeader header = format.read_header(file);
  const auto [width, height] = header.size;
  if (std::max(width, height) > kMaxPictureSide || width * height > kMaxPicturePixels) {
    fail("The picture has {} x {} pixels, and the limit is {} in all and {} on a side. Scale it down.", width, height,
         kMaxPicturePixels, kMaxPictureSide);
  }
  return header;
}

PictureHeader decodable_header(const PictureFormat& format, std::string_view file) {
  const PictureHeader header = checked_header(format, file);
  const auto [width, height] = header.size;
  if (4 * width * height + header.library_bytes > kMaxDecodingBytes) {
    fail(
        "The picture has {} x {} pixels, which in this kind of file take over {} to decode. Scale it down, or save it "
        "as a PNG or a baseline JPEG file.",
        width, height, format_bytes(kMaxDecodingBytes));
  }
  return header;
}

}  // namespace

Picture decode_picture(std::string_view file) {
  const PictureFormat format = picture_format_of(file);
  const PictureHeader header = decodable_header(format, file);
  return upright(format.decode(file), orientation_in(header.metadata));
}

void check_picture(std::string_view file) {
  const PictureFormat format = picture_format_of(file);
  decodable_header(format, file);
  if (format.check != nullptr) return format.check(file);
  format.decode(file);
}

PictureSize size_of_picture(std::string_view file) {
  const PictureHeader header = checked_header(picture_format_of(file), file);
  return upright(header.size, orientation_in(header.metadata));
}

}  // namespace samovar
