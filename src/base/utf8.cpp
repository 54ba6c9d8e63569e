#include "base/utf8.h"

#include <algorithm>
#include <array>

namespace samovar {

Utf8Character first_character(std::string_view text) {
  using State = Utf8Character::State;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, State::whole};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacementCharacter, 1, State::broken};

  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values beyond U+10FFFF.
  unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (size_t at = 1; at < size; ++at) {
    if (at == text.size()) return {kReplacementCharacter, at, State::cut_off};
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte < lowest || byte > highest) return {kReplacementCharacter, at, State::broken};
    code = code << 6 | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, size, State::whole};
}

void append_utf8(std::string& text, char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = kReplacementCharacter;
  constexpr std::array<unsigned, 4> kLeads{0x00, 0xC0, 0xE0, 0xF0};
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads.at(trailing) | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string valid_utf8(std::string_view bytes) {
  Utf8Stream stream;
  std::string text = stream.push(bytes);
  return text += stream.finish();
}

size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.state == Utf8Character::State::cut_off) break;
    append_utf8(text, character.code);
    rest.remove_prefix(character.size);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() {
  std::string text;
  if (!pending_.empty()) append_utf8(text, kReplacementCharacter);
  pending_.clear();
  return text;
}

}  // namespace samovar
