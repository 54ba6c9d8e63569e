// Guesses how a text goes on from where its end has occurred before.
//
// Each new token shows whether the guess for it was right, whether or not the guess was used. So the look-up learns
// for nothing how far a match of each length can be trusted in this text, and offers only guesses that should pay.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/ids.h"

namespace samovar {

struct DraftLimits {
  size_t tokens;
  double least_chance;  // that the draft is right up to and with its last token
};

class PromptLookup {
 public:
  PromptLookup();

  // Call it for each new token.
  void follow(std::span<const TokenId> text);

  // For the text that was followed last.
  std::vector<TokenId> draft(std::span<const TokenId> text, const DraftLimits& limits) const;

 private:
  struct Record {
    double hits;
    double tries;
  };

  void search(std::span<const TokenId> text);

  std::array<Record, 8> records_;  // by the length of the match
  size_t text_size_ = 0;
  size_t guess_ = 0;  // the place of the token that followed the match
  size_t match_length_ = 0;
};

}  // namespace samovar
