#include "base/text_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/sizes.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kLargestTextFile = kGiB;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

std::string from_utf16(std::string_view bytes, bool little_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return kReplacementCharacter;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return little_endian ? first | second << 8 : first << 8 | second;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("Cannot open {}: {}.", path.string(), std::strerror(errno));
  std::string text;
  std::array<char, 64 * kKiB> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    text.append(buffer.data(), count);
    if (text.size() > kLargestTextFile) {
      fail("{} is larger than {}, the limit for a text file.", path.string(), format_bytes(kLargestTextFile));
    }
  }
  if (std::ferror(file.get()) != 0) fail("Cannot read {}: {}.", path.string(), std::strerror(errno));
  const bool little_endian = text.starts_with("\xFF\xFE");
  if (little_endian || text.starts_with("\xFE\xFF")) return from_utf16(std::string_view(text).substr(2), little_endian);
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  return text;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace samovar
