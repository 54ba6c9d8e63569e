// The lexing that the GBNF parser and the regex parser share: characters, quantifiers and hexadecimal escapes. Errors
// give the line and column.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"

namespace samovar {

class SourceReader {
 public:
  static constexpr size_t kDeepestGroup = 100;

  // `what` names the source in errors.
  SourceReader(std::string_view source, std::string_view what) : source_(source), rest_(source), what_(what) {}

  std::string_view rest() const { return rest_; }
  bool sees_one_of(std::string_view characters) const;
  bool take(std::string_view wanted);
  std::string_view take_all_of(std::string_view characters);
  void expect(std::string_view wanted);

  char32_t character();
  char32_t hex_character(size_t digit_count);

  // Reads one of * + ? {n} {n,} {n,m} {,m}. For anything else it reads nothing and returns nullopt.
  std::optional<Bounds> quantifier();

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  std::optional<uint32_t> number();

  std::string_view source_;
  std::string_view rest_;
  std::string_view what_;
};

}  // namespace samovar
