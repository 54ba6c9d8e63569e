// Splits text into words, the units that no token reaches across, and spells them as the vocabulary does.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/pattern.h"

namespace samovar {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// ASCII's symbols count too.
constexpr std::string_view kPunctuationPattern = R"([\p{P}$+<=>^`|~])";

struct PreTokenizer {
  // What becomes of the matches.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };
  struct Split {
    Pattern pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;  // the behavior applies to the text between the matches
  };
  struct MarkSpaces {
    std::string mark;
  };
  // Unless the word starts with it already.
  struct AddPrefix {
    std::string prefix;
    bool only_at_start = false;
  };
  struct ToByteAlphabet {};
  using Step = std::variant<Split, MarkSpaces, AddPrefix, ToByteAlphabet>;

  std::vector<Step> steps;  // each works on the words that the one before has made

  void add_split(std::string_view regex, Behavior behavior = Behavior::isolated);
  void add_bert_steps();

  // The first step of that kind, or null.
  template <class Kind>
  const Kind* find() const {
    for (const Step& step : steps) {
      if (const auto* found = std::get_if<Kind>(&step)) return found;
    }
    return nullptr;
  }

  // Reports the words in order; none is empty. `at_start` says that nothing precedes `text` in the whole input.
  void for_each_word(std::string_view text, bool at_start, const std::function<void(std::string_view)>& report) const;
};

}  // namespace samovar
