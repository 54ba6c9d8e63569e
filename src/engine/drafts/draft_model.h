// Drafts with a small model that shares the target model's vocabulary. It has a KV cache for one sequence, and drafts
// only for a request that is alone in the engine.
//
// Speculation is adaptive, with a budget in seconds. The budget grows by the time that accepted draft tokens save, and
// shrinks by the time spent on making and verifying drafts. While it is negative there are no drafts. Every step adds a
// small fraction of its time, so that drafting is tried again later.
//
// The draft model must prefill the prompt too, which saves nothing at first, so that cost is tracked apart. Until it
// has been recovered, the draft model does not start on another conversation.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/drafts/drafter.h"
#include "engine/sampling/logit_row.h"
#include "plan/backend.h"

namespace samovar {

class DraftModel final : public Drafter {
 public:
  // The back end needs pages for one context, two states if the model is recurrent, and one row of logits.
  // `vocabulary_size` counts the tokens that both models have.
  DraftModel(std::unique_ptr<Backend> backend, const BackendLimits& limits, size_t vocabulary_size);

  std::unique_ptr<Session> start_session(CacheOwner owner, size_t prompt_tokens) override;
  void record_step(const SoloStep& step) override;

 private:
  class ModelSession;
  enum class Tokens { verified, drafted };

  std::vector<TokenId> draft(CacheOwner owner, size_t prompt_tokens, const DraftInput& input);
  void rewind(size_t length);
  std::span<const float> evaluate(std::span<const TokenId> tokens, size_t output_count, Tokens kind = Tokens::verified);

  std::unique_ptr<Backend> backend_;
  size_t chunk_tokens_;  // the most tokens that one pass of the draft model evaluates
  size_t vocabulary_size_;
  LogitRow logit_row_;
  std::vector<PageId> pages_;    // a fixed page table for one context
  CacheOwner owner_;             // whose tokens the KV cache holds
  std::vector<TokenId> cached_;  // the tokens in the KV cache; kept between requests, for a conversation's next turn

  // A recurrent state cannot be rewound. So it is saved before the first draft token, and restored on a rejection.
  bool is_recurrent_;
  size_t verified_ = 0;           // how many tokens at the start of cached_ are not draft tokens
  std::vector<PageCopy> copies_;  // state copies for the next pass

  double plain_seconds_ = 0;  // moving average of the time of a "plain" step, which has no draft tokens
  size_t steps_since_plain_ = 0;
  double budget_seconds_ = 0;
  double unrecovered_prefill_seconds_ = 0;
  bool is_prefilling_ = false;
  double draft_seconds_ = 0;     // spent on the current step's draft
  size_t max_draft_length_ = 2;  // grows by one when a draft this long is accepted, and shrinks on a rejection
};

}  // namespace samovar
