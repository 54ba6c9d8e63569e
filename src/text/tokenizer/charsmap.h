// SentencePiece's precompiled_charsmap: a normalizer's rules, each of which replaces a short character sequence. The
// layout is the trie's size in bytes as a u32, then the trie as a darts-clone double array, then the replacements, each
// terminated by a zero byte. Even on damaged data, a look-up stays in bounds and takes bounded time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace samovar {

class Charsmap {
 public:
  struct Rule {
    size_t size;  // the number of input bytes that the rule replaces
    std::string_view replacement;
  };

  // Returns nullopt if the bytes are damaged.
  static std::optional<Charsmap> parse(std::string bytes);

  // The shortest, or the longest, of the rules that match at the start of `text`.
  std::optional<Rule> shortest_rule(std::string_view text) const { return find_rule(text, true); }
  std::optional<Rule> longest_rule(std::string_view text) const { return find_rule(text, false); }

  const std::string& bytes() const { return bytes_; }

 private:
  struct Unit;

  explicit Charsmap(std::string bytes) : bytes_(std::move(bytes)) {}

  size_t unit_count() const;
  Unit unit(size_t index) const;
  std::string_view replacements() const;
  std::optional<Rule> find_rule(std::string_view text, bool stops_at_first) const;

  std::string bytes_;
};

}  // namespace samovar
