#include "text/tokenizer/word_piece.h"

#include "base/utf8.h"

namespace samovar {
namespace {

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).size);
  return count;
}

// Finds the longest token that is `prefix` followed by the start of `rest`, and removes that start from `rest`.
std::optional<TokenId> take_longest(const Vocabulary& vocabulary, const std::string& prefix, std::string_view& rest) {
  std::string spelling = prefix;
  for (spelling += rest.substr(0, vocabulary.longest_spelling()); spelling.size() > prefix.size();
       spelling.pop_back()) {
    if (const auto id = vocabulary.find_text(spelling)) {
      rest.remove_prefix(spelling.size() - prefix.size());
      return id;
    }
  }
  return std::nullopt;
}

}  // namespace

void WordPiece::encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const {
  if (count_characters(word) > max_chars_per_word) {
    tokens.push_back(unknown);
    return;
  }
  const size_t start = tokens.size();
  while (!word.empty()) {
    const bool is_first = tokens.size() == start;
    // A literal word-start prefix in the middle of a word must not match a token that starts a word.
    const bool is_false_start = !is_first && !word_start_prefix.empty() && word.starts_with(word_start_prefix);
    const auto id = is_false_start
                        ? std::nullopt
                        : take_longest(vocabulary, is_first ? word_start_prefix : continuing_subword_prefix, word);
    if (!id) {
      tokens.resize(start);
      tokens.push_back(unknown);
      return;
    }
    tokens.push_back(*id);
  }
}

}  // namespace samovar
