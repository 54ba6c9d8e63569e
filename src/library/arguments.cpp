#include "library/arguments.h"

#include "base/utf8.h"

namespace samovar::library {

std::string_view required_text(const char* text, std::string_view name) {
  const std::string_view whole = &required(text, name);
  for (size_t at = 0; at < whole.size();) {
    const Utf8Character character = first_character(whole.substr(at));
    if (character.state != Utf8Character::State::whole) refuse("'{}' is not UTF-8 at byte {}.", name, at);
    at += character.size;
  }
  return whole;
}

}  // namespace samovar::library
