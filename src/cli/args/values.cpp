#include "cli/args/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace samovar::cli {
namespace {

constexpr std::string_view kOnWords[] = {"on", "true", "1", "enabled"};
constexpr std::string_view kOffWords[] = {"off", "false", "0", "disabled"};

}  // namespace

void read_value(const std::string& name, const std::string& value, const Reader& read) {
  try {
    read(value);
  } catch (const Expected& expected) {
    throw MalformedValue(fmt::format("{} takes {}, not '{}'.", name, expected.what(), value));
  }
}

int64_t read_integer(std::string_view text, int64_t lowest, int64_t highest) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= lowest && value <= highest) return value;
  throw Expected(fmt::format("a whole number from {} to {}", lowest, highest));
}

float read_real(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0' || std::isnan(value)) throw Expected("a number");
  return value;
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items(1);
  for (const char letter : text) {
    if (letter == ',') {
      items.emplace_back();
    } else {
      items.back() += letter;
    }
  }
  return items;
}

std::vector<size_t> read_counts(std::string_view text, int64_t highest) {
  std::vector<size_t> counts;
  for (const std::string& item : split_list(text)) counts.push_back(read_integer(item, 0, highest));
  return counts;
}

uint64_t read_mebibytes(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  std::string unit(end);
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::toupper(letter); });
  const bool has_unit = !unit.empty() && (unit.size() == 1 || unit.substr(1) == "B" || unit.substr(1) == "IB");
  const size_t power = unit.empty() ? 1 : has_unit ? std::string_view("KMGT").find(unit.front()) : std::string::npos;
  const double bytes = number * std::pow(static_cast<double>(kKiB), static_cast<double>(power) + 1);
  if (end == text.c_str() || power == std::string::npos || !(bytes >= 0 && bytes < 0x1p60)) {
    throw Expected("a size in MiB, or with a unit as in 512M or 1.5G");
  }
  return static_cast<uint64_t>(bytes);
}

std::chrono::seconds read_duration(const std::string& text) {
  constexpr std::array kUnitSeconds{1.0, 60.0, 3600.0, 86400.0};
  constexpr double kLongest = 36500 * kUnitSeconds.back();  // file times span few centuries
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const std::string_view unit(end);
  const size_t index = unit.empty() ? 0 : unit.size() == 1 ? std::string_view("smhd").find(unit) : std::string::npos;
  const double seconds = index < kUnitSeconds.size() ? number * kUnitSeconds.at(index) : 0;
  if (!(seconds >= 1 && seconds <= kLongest))
    throw Expected("a time from a second to 36500d, as in 90s, 30m, 12h or 7d");
  return std::chrono::seconds(std::llround(seconds));
}

size_t read_choice(std::string_view text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) throw Expected(fmt::format("{}", fmt::join(choices, " or ")));
  return found - choices.begin();
}

bool is_off(std::string_view text) { return std::ranges::count(kOffWords, lower_cased(text)) > 0; }

bool read_switch(std::string_view text) {
  if (!is_off(text) && std::ranges::count(kOnWords, lower_cased(text)) == 0)
    throw Expected("on or off, true or false, or 1 or 0");
  return !is_off(text);
}

std::string unescape(std::string_view text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  std::string result;
  while (!text.empty()) {
    const bool escaped = text.size() > 1 && text.front() == '\\';
    unsigned code = 0;
    if (escaped && kLetters.find(text[1]) != std::string_view::npos) {
      result += kMeanings[kLetters.find(text[1])];
      text.remove_prefix(2);
    } else if (escaped && text.size() >= 4 && text[1] == 'x' &&
               std::from_chars(&text[2], &text[2] + 2, code, 16).ptr == &text[2] + 2) {
      result += static_cast<char>(code);
      text.remove_prefix(4);
    } else {
      result += text.front();
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace samovar::cli
