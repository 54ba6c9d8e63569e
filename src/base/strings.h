// Small helpers for ASCII strings.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace samovar {

constexpr std::string_view kWhiteSpace = " \t\r\n";

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline std::string_view trimmed_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
}

inline std::string_view trimmed_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

inline std::string_view trimmed(std::string_view text) { return trimmed_end(trimmed_start(text)); }

inline std::string lower_cased(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// Appends `more` to `text`, with `separator` between them if neither is empty.
inline void append_with_separator(std::string& text, std::string_view separator, std::string_view more) {
  if (!text.empty() && !more.empty()) text += separator;
  text += more;
}

}  // namespace samovar
