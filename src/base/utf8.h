// UTF-8 decoding and encoding. Invalid input is replaced with U+FFFD, in the way that Unicode recommends.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class State { whole, cut_off, broken };
  char32_t code;  // kReplacementCharacter unless whole
  size_t size;    // in bytes, at least 1; for an invalid sequence, its longest prefix that could start a character
  State state;
};

// The first character of `text`, which must not be empty.
Utf8Character first_character(std::string_view text);

// Surrogates and values beyond Unicode become U+FFFD.
void append_utf8(std::string& text, char32_t code);

// `bytes` with U+FFFD in place of each broken sequence.
std::string valid_utf8(std::string_view bytes);

// The number of code points, counted as the bytes that are not continuation bytes.
size_t character_count(std::string_view text);

// Turns a stream of bytes into valid UTF-8, holding back a character until its last byte has come.
class Utf8Stream {
 public:
  std::string push(std::string_view bytes);
  // Ends the stream: a character that was cut off becomes U+FFFD.
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace samovar
