// BERT's WordPiece: splits a word by greedy longest match, from left to right. A word that the vocabulary cannot cover,
// or that is too long, becomes a single unknown token.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

struct WordPiece {
  std::string word_start_prefix;          // on a word's first token: "▁" in GGUF, empty in tokenizer.json
  std::string continuing_subword_prefix;  // on its other tokens: "##" in tokenizer.json, empty in GGUF
  TokenId unknown{};
  size_t max_chars_per_word = 100;

  // Appends the word's tokens to `tokens`.
  void encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const;
};

}  // namespace samovar
