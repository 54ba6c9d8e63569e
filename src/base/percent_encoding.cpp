#include "base/percent_encoding.h"

#include <charconv>

namespace samovar {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned code = 0;
    const bool is_escape = text.size() >= 3 && text.front() == '%' &&
                           std::from_chars(&text[1], &text[1] + 2, code, 16).ptr == &text[1] + 2;
    decoded += is_escape ? static_cast<char>(code) : text.front();
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

}  // namespace samovar
