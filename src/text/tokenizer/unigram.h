// SentencePiece's Unigram model: each token has a log probability, and a word is cut into the tokens with the highest
// sum, which the Viterbi algorithm finds in linear time. No control token is ever part of a cut.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

// A run of characters without tokens becomes its bytes if `byte_fallback` is set and they have tokens, or else one
// `unknown`.
struct UnigramOptions {
  TokenId unknown{};
  bool byte_fallback = false;
};

class Unigram {
 public:
  // `scores` are by id. Tokens beyond them were added after training, and are no part of the model.
  Unigram(const Vocabulary& vocabulary, std::vector<double> scores, UnigramOptions options);

  // Appends to `tokens`. `vocabulary` is the one that this was made from.
  void encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const;

  const UnigramOptions& options() const { return options_; }
  std::span<const double> scores() const { return scores_; }

 private:
  struct Path;

  std::vector<Path> best_paths(const Vocabulary& vocabulary, std::string_view word) const;
  std::vector<TokenId> tokens_for_unknown(const Vocabulary& vocabulary, std::string_view run) const;

  std::vector<double> scores_;
  UnigramOptions options_;
  double unknown_score_ = 0;
  std::array<size_t, 256> longest_starting_with_{};  // by a token's first byte, the most bytes that it has
};

}  // namespace samovar
