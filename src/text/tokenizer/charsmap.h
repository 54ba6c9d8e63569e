// SentencePiece's "precompiled charsmap": the rules of a normalizer, each from a few characters to their replacement.
// Its bytes are the size of a trie as a u32, that trie as a double array of darts-clone, and then the replacements,
// each ended by a zero byte. Whatever they hold, a look-up stays within them and takes a bounded time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace samovar {

class Charsmap {
 public:
  struct Rule {
    size_t size;  // of the text that it replaces
    std::string_view replacement;
  };

  // Nothing if the bytes are damaged.
  static std::optional<Charsmap> parse(std::string bytes);

  // Of the rules that match at the start of `text`.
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
