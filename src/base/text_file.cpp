#include "base/text_file.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/file_io.h"
#include "base/log.h"
#include "base/sizes.h"
#include "base/utf16.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kLargestTextFile = kGiB;
constexpr size_t kReadSize = 64 * kKiB;

std::string with_unix_line_endings(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  char previous = '\0';
  for (const char c : text) {
    if (c != '\n' || previous != '\r') plain += c == '\r' ? '\n' : c;
    previous = c;
  }
  return plain;
}

// NUL bytes are valid UTF-8, but in a text file they indicate UTF-16 or UTF-32 without a byte order mark.
void warn_unless_utf8(std::string_view text, const std::filesystem::path& path) {
  for (size_t line = 1; !text.empty();) {
    const Utf8Character character = first_character(text);
    if (character.state != Utf8Character::State::whole || character.code == 0) {
      log_warning("{}, line {}, is not UTF-8 text, so some letters will be misread. Save the file as UTF-8.",
                  path.string(), line);
      return;
    }
    line += character.code == '\n' ? 1 : 0;
    text.remove_prefix(character.size);
  }
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const OpenFile file(path, O_RDONLY);
  std::string text;
  for (bool is_at_end = false; !is_at_end;) {
    const std::string piece = file.read(kReadSize);
    is_at_end = piece.size() < kReadSize;
    text += piece;
    if (text.size() > kLargestTextFile) {
      fail("{} is larger than {}, the limit for a text file.", path.string(), format_bytes(kLargestTextFile));
    }
  }
  text = utf16_to_utf8_if_marked(std::move(text), path.string());
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  return text;
}

std::string read_plain_text(const std::filesystem::path& path) {
  std::string text = with_unix_line_endings(read_text_file(path));
  warn_unless_utf8(text, path);
  return text;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace samovar
