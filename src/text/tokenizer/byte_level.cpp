#include "text/tokenizer/byte_level.h"

#include <array>
#include <cstdint>

#include "base/utf8.h"

namespace samovar {
namespace {

// Bytes that are printable in Latin-1 map to the same code point. The other 68 map to U+0100 and up, in order.
constexpr auto kCharOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : next++;
  }
  return characters;
}();

// The inverse table, with -1 for a code point outside the alphabet.
constexpr auto kByteOfChar = [] {
  std::array<int16_t, 0x100 + 68> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kCharOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string to_byte_level(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_utf8(spelling, kCharOfByte[static_cast<unsigned char>(byte)]);
  return spelling;
}

void append_from_byte_level(std::string& bytes, std::string_view spelling) {
  const size_t start = bytes.size();
  for (std::string_view rest = spelling; !rest.empty();) {
    const Utf8Character character = first_character(rest);
    if (character.code >= kByteOfChar.size() || kByteOfChar[character.code] < 0) {
      bytes.resize(start);
      bytes += spelling;
      return;
    }
    bytes += static_cast<char>(kByteOfChar[character.code]);
    rest.remove_prefix(character.size);
  }
}

}  // namespace samovar
