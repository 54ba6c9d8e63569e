// BERT's way to cut a word: take the longest token that fits, again and again. A word that cannot be covered, or is
// too long, becomes the unknown token as a whole.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

struct WordPiece {
  std::string start_mark;         // precedes the spelling of a word's first token
  std::string continuation_mark;  // precedes that of the others
  TokenId unknown{};
  size_t most_characters = 100;

  // Appends to `tokens`.
  void encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const;
};

}  // namespace samovar
