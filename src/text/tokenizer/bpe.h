// Byte-pair encoding: a word starts as single characters, and the best pair of neighbours is joined until no pair
// can be. A word of n characters takes O(n log n). No control token is ever the result of a join.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

struct MergeRule {
  std::string_view left;
  std::string_view right;

  // From "left right". Without a space, `right` is empty, which no vocabulary accepts.
  static MergeRule parse(std::string_view line);
};

// A character without a token becomes its bytes if `byte_fallback` is set and they have tokens, or else `unknown`.
// Without either it is dropped, as it was in training, and the first time with a warning.
struct BpeOptions {
  bool ignore_merges = false;  // a word that is a token is taken whole
  bool byte_fallback = false;
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;  // a run of unknown characters is one token
};

class Bpe {
 public:
  // Hugging Face's kind: only listed pairs join, and earlier ones first.
  static Bpe from_merges(const Vocabulary& vocabulary, std::span<const MergeRule> rules, BpeOptions options);

  // SentencePiece's kind: any pair that spells a token joins, and the token with the highest score first. There
  // must be a score for each token.
  static Bpe from_scores(const Vocabulary& vocabulary, std::span<const double> scores, BpeOptions options);

  // Appends to `tokens`. `vocabulary` is the one that this was made from.
  void encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const;

  const BpeOptions& options() const { return options_; }

  // The pairs that join, best first. Empty if scores decide.
  std::vector<std::pair<TokenId, TokenId>> merges() const;

 private:
  class Word;
  static constexpr TokenId kNone{-1};

  struct Join {
    float cost = 0;
    TokenId result = kNone;
  };
  struct Merge {
    TokenId left = kNone;
    TokenId right = kNone;
    Join join;
  };

  Bpe(const Vocabulary& vocabulary, BpeOptions options);
  size_t slot_of(TokenId left, TokenId right) const;
  bool has_bytes_of(std::string_view character) const;
  size_t first_seam(std::string_view word) const;

  BpeOptions options_;
  std::vector<Merge> merges_;                    // a hash table with linear probing, or empty if scores decide
  std::vector<float> scores_;                    // by id
  std::array<TokenId, 0x200> common_letters_{};  // by code point; covers the byte alphabet
  std::array<TokenId, 256> byte_tokens_{};
  std::bitset<256> seam_after_;  // the bytes that no token joins to a following space mark
};

}  // namespace samovar
