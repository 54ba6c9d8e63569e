// SentencePiece's Unigram model. Each token's score is its log probability, and a word is segmented into the tokens
// with the highest total score, which the Viterbi algorithm finds in linear time. A segmentation never uses a control
// token.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

// A run of characters that have no tokens becomes byte tokens if `byte_fallback` is set and the vocabulary has them, or
// else a single `unknown` token.
struct UnigramOptions {
  TokenId unknown{};
  bool byte_fallback = false;
};

class Unigram {
 public:
  // `scores` is indexed by token id. Tokens past its end were added after training, and are not part of the model.
  Unigram(const Vocabulary& vocabulary, std::vector<double> scores, UnigramOptions options);

  // Appends the word's tokens to `tokens`. `vocabulary` must be the one that this Unigram was built from.
  void encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const;

  const UnigramOptions& options() const { return options_; }
  std::span<const double> scores() const { return scores_; }

 private:
  struct ViterbiNode;

  std::vector<ViterbiNode> viterbi(const Vocabulary& vocabulary, std::string_view word) const;
  std::vector<TokenId> tokens_for_unknown(const Vocabulary& vocabulary, std::string_view run) const;

  std::vector<double> scores_;
  UnigramOptions options_;
  double unknown_score_ = 0;
  std::array<size_t, 256> longest_starting_with_{};  // [byte]; the size of the longest token that starts with it
};

}  // namespace samovar
