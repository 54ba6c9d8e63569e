// The pre-tokenizer: splits text into words (Hugging Face's pre-tokens), which no token can span. It also rewrites them
// as the vocabulary spells text: with metaspaces, or in the byte-level alphabet.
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
// Punctuation as BERT defines it: Unicode's category P, and also the ASCII symbols.
constexpr std::string_view kPunctuationPattern = R"([\p{P}$+<=>^`|~])";

struct PreTokenizer {
  // What a Split does with its matches; Hugging Face's SplitDelimiterBehavior.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };
  struct Split {
    Pattern pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;  // the behavior applies to the text between the matches
  };
  // Replaces each space. Hugging Face's Metaspace is this step, then an optional AddPrefix and Split.
  struct Metaspace {
    std::string replacement;
  };
  // Prepends `prefix` to each word that does not already start with it.
  struct AddPrefix {
    std::string prefix;
    bool only_at_start = false;  // only at the start of the whole input; prepend_scheme "first"
  };
  // Maps each byte to the byte-level alphabet. Hugging Face's ByteLevel is an optional AddPrefix and Split, then this.
  struct ByteLevel {};
  using Step = std::variant<Split, Metaspace, AddPrefix, ByteLevel>;

  std::vector<Step> steps;  // each step runs on every word that the previous step produced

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
