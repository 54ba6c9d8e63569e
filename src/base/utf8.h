// UTF-8, read so that broken input has one defined meaning.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class State { whole, cut_off, broken };
  char32_t code;  // kReplacementCharacter unless whole
  size_t size;    // at least 1; of a bad sequence, its longest part that could start a character, as Unicode advises
  State state;
};

// The first character of `text`, which must not be empty.
Utf8Character first_character(std::string_view text);

// Surrogates and values beyond Unicode become U+FFFD.
void append_utf8(std::string& text, char32_t code);

// `bytes` with U+FFFD in place of each broken sequence.
std::string valid_utf8(std::string_view bytes);

// The bytes that begin a character.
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
