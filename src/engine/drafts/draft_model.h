// A small model that guesses the large one's next tokens. It keeps the cache of one text.
//
// It must earn its time. An account gains what the accepted tokens would have taken one by one, and loses what they
// took. While it is in debt there are no drafts, and a small share of each step's time pays for the next try.
// Reading a prompt cannot pay at once, so it is a loan. Until that is repaid, no other conversation is read.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/drafts/prompt_lookup.h"
#include "plan/backend.h"

namespace samovar {

class DraftModel {
 public:
  // The back end has pages for one context, two states if it is recurrent, and one row of logits.
  // Both models know `vocabulary_size` tokens.
  DraftModel(std::unique_ptr<Backend> backend, const BackendLimits& limits, size_t vocabulary_size);

  // Reads a bounded part of what it has not seen of `text`. It drafts once it has seen all.
  std::vector<TokenId> draft(CacheOwner owner, std::span<const TokenId> text, size_t prompt_tokens,
                             const DraftLimits& limits);

  struct Step {
    double seconds;  // of the large model
    size_t drafted;
    size_t accepted;
  };

  // Call it after each step in which one request generated alone.
  void account_for(const Step& step);

 private:
  enum class Tokens { known, guessed };
  void rewind(size_t length);
  std::span<const float> evaluate(std::span<const TokenId> tokens, size_t output_count, Tokens kind = Tokens::known);

  std::unique_ptr<Backend> backend_;
  size_t most_rows_;
  size_t vocabulary_size_;
  std::vector<PageId> pages_;
  CacheOwner owner_;
  std::vector<TokenId> seen_;

  // A recurrent state cannot be cut back. So it is copied before the first guess, and may be copied back.
  bool is_recurrent_;
  size_t known_ = 0;  // tokens of seen_ that are no guesses
  std::vector<PageCopy> copies_;

  double plain_seconds_ = 0;  // of a step without a draft
  size_t steps_since_plain_ = 0;
  double balance_ = 0;
  double loan_ = 0;
  bool is_reading_ = false;
  double spent_ = 0;  // on the current step's draft
  size_t longest_draft_ = 2;
};

}  // namespace samovar
