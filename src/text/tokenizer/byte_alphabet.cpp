#include "text/tokenizer/byte_alphabet.h"

#include <array>
#include <cstdint>

#include "base/utf8.h"

namespace samovar {
namespace {

// Bytes that are visible in Latin-1 keep their value. The other 68 are numbered from U+0100.
constexpr auto kLetterOfByte = [] {
  std::array<char32_t, 256> letters{};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : next++;
  }
  return letters;
}();

constexpr auto kByteOfLetter = [] {
  std::array<int16_t, 0x100 + 68> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_utf8(spelling, kLetterOfByte[static_cast<unsigned char>(byte)]);
  return spelling;
}

void append_from_byte_alphabet(std::string& bytes, std::string_view spelling) {
  const size_t start = bytes.size();
  for (std::string_view rest = spelling; !rest.empty();) {
    const Utf8Character letter = first_character(rest);
    if (letter.code >= kByteOfLetter.size() || kByteOfLetter[letter.code] < 0) {
      bytes.resize(start);
      bytes += spelling;
      return;
    }
    bytes += static_cast<char>(kByteOfLetter[letter.code]);
    rest.remove_prefix(letter.size);
  }
}

}  // namespace samovar
