#include "text/tokenizer/word_piece.h"

#include "base/utf8.h"

namespace samovar {
namespace {

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).size);
  return count;
}

// Removes the longest token from the start of `rest`.
std::optional<TokenId> take_longest(const Vocabulary& vocabulary, const std::string& mark, std::string_view& rest) {
  std::string spelling = mark;
  for (spelling += rest.substr(0, vocabulary.longest_spelling()); spelling.size() > mark.size(); spelling.pop_back()) {
    if (const auto id = vocabulary.find_text(spelling)) {
      rest.remove_prefix(spelling.size() - mark.size());
      return id;
    }
  }
  return std::nullopt;
}

}  // namespace

void WordPiece::encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const {
  if (count_characters(word) > most_characters) return tokens.push_back(unknown);
  const size_t start = tokens.size();
  while (!word.empty()) {
    const bool is_first = tokens.size() == start;
    // A start mark in the text must not pass for the start of another word's token.
    const bool is_false_start = !is_first && !start_mark.empty() && word.starts_with(start_mark);
    const auto id =
        is_false_start ? std::nullopt : take_longest(vocabulary, is_first ? start_mark : continuation_mark, word);
    if (!id) {
      tokens.resize(start);
      return tokens.push_back(unknown);
    }
    tokens.push_back(*id);
  }
}

}  // namespace samovar
