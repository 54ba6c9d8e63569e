// Byte-pair encoding (BPE), for both byte-level and SentencePiece vocabularies. A word starts as single characters, and
// the best adjacent pair is merged until no pair can merge. A word of n characters takes O(n log n) time. A merge never
// produces a control token.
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

  // Parses "left right". A line without a space gives an empty `right`, which Bpe::from_merges refuses.
  static MergeRule parse(std::string_view line);
};

// A character that has no token becomes byte tokens (<0x0A>) if `byte_fallback` is set and the vocabulary has them, or
// else the `unknown` token. With neither it is dropped, as it was in training; the first drop logs a warning.
struct BpeOptions {
  bool ignore_merges = false;  // a word that is itself a token is emitted whole, without merging
  bool byte_fallback = false;
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;  // consecutive unknown characters give a single unknown token
};

class Bpe {
 public:
  // Hugging Face's BPE: only the pairs in `rules` merge, in order of rank (their index in `rules`).
  static Bpe from_merges(const Vocabulary& vocabulary, std::span<const MergeRule> rules, BpeOptions options);

  // SentencePiece's BPE: any pair whose concatenation is a token merges, the highest score first. `scores` must have
  // one entry for each token.
  static Bpe from_scores(const Vocabulary& vocabulary, std::span<const double> scores, BpeOptions options);

  // Appends the word's tokens to `tokens`. `vocabulary` must be the one that this Bpe was built from.
  void encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const;

  const BpeOptions& options() const { return options_; }

  // The merges in order of rank. Empty for a Bpe made by from_scores.
  std::vector<std::pair<TokenId, TokenId>> merges() const;

 private:
  class Word;
  static constexpr TokenId kNone{-1};

  struct MergeResult {
    float cost = 0;  // the merge's rank, or the result's negated score; the lowest merges first
    TokenId result = kNone;
  };
  struct MergeSlot {
    TokenId left = kNone;
    TokenId right = kNone;
    MergeResult outcome;
  };

  Bpe(const Vocabulary& vocabulary, BpeOptions options);
  size_t slot_of(TokenId left, TokenId right) const;
  bool has_byte_tokens(std::string_view character) const;
  size_t first_split_point(std::string_view word) const;

  BpeOptions options_;
  // A hash table by (left, right), with linear probing. Empty for a Bpe made by from_scores.
  std::vector<MergeSlot> merges_;
  std::vector<float> scores_;                 // [token id]; empty for a Bpe made by from_merges
  std::array<TokenId, 0x200> char_tokens_{};  // [code point]; a fast path that covers the byte-level alphabet
  std::array<TokenId, 256> byte_tokens_{};    // [byte]; kNone where there is no byte fallback
  std::bitset<256> can_split_after_;          // [byte]; set if no token has that byte right before a metaspace
};

}  // namespace samovar
