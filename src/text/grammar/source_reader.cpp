#include "text/grammar/source_reader.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/utf8.h"

namespace samovar {

bool SourceReader::sees_one_of(std::string_view characters) const {
  return !rest_.empty() && characters.find(rest_.front()) != std::string_view::npos;
}

bool SourceReader::take(std::string_view wanted) {
  if (!rest_.starts_with(wanted)) return false;
  rest_.remove_prefix(wanted.size());
  return true;
}

std::string_view SourceReader::take_all_of(std::string_view characters) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(characters));
  rest_.remove_prefix(taken.size());
  return taken;
}

void SourceReader::expect(std::string_view wanted) {
  if (!take(wanted)) refuse(fmt::format("needs '{}'", wanted));
}

char32_t SourceReader::character() {
  if (rest_.empty()) refuse("ends too early");
  const Utf8Character next = first_character(rest_);
  rest_.remove_prefix(next.size);
  return next.code;
}

char32_t SourceReader::hex_character(size_t digit_count) {
  const std::string_view digits = rest_.substr(0, digit_count);
  uint32_t code = 0;
  const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
  if (read.ec != std::errc() || static_cast<size_t>(read.ptr - digits.data()) != digit_count || code > kLastCharacter)
    refuse("has an escape that names no character");
  rest_.remove_prefix(digit_count);
  return code;
}

std::optional<uint32_t> SourceReader::number() {
  take_all_of(" ");
  const std::string_view digits = take_all_of("0123456789");
  take_all_of(" ");
  if (digits.empty()) return {};
  if (digits.size() > 9) refuse("has a count of more than 9 digits");
  return std::stoul(std::string(digits));
}

std::optional<Bounds> SourceReader::quantifier() {
  if (take("*")) return Bounds{};
  if (take("+")) return Bounds{1, kUnbounded};
  if (take("?")) return Bounds{0, 1};
  const std::string_view before = rest_;
  if (!take("{")) return {};
  const std::optional<uint32_t> lowest = number();
  const std::optional<uint32_t> highest = take(",") ? number() : lowest;
  if ((!lowest && !highest) || !take("}")) {
    rest_ = before;
    return {};
  }
  if (lowest && highest && *lowest > *highest) refuse("has a count whose bounds are the wrong way round");
  return Bounds{lowest.value_or(0), highest.value_or(kUnbounded)};
}

void SourceReader::refuse(std::string_view problem) const {
  const std::string_view read = source_.substr(0, source_.size() - rest_.size());
  const std::string_view line = read.substr(read.rfind('\n') + 1);
  fail("{} {}, at line {}, column {}.", what_, problem, std::ranges::count(read, '\n') + 1,
       std::ranges::count_if(line, [](char byte) { return (byte & 0xC0) != 0x80; }) + 1);
}

}  // namespace samovar
