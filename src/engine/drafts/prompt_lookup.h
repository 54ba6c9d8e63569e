// Prompt look-up (n-gram) drafting: finds an earlier occurrence of the sequence's last tokens, and drafts the tokens
// that followed it.
//
// Each generated token shows whether the prediction for it was right, even if no draft was made. From that, each
// request learns at no cost the hit rate of matches of each length, and drafts only as far as that rate pays.
#pragma once

#include "engine/drafts/drafter.h"

namespace samovar {

class PromptLookup final : public Drafter {
 public:
  // Drafts only from matches whose next token has been right at least this often.
  explicit PromptLookup(double min_hit_rate = 0) : min_hit_rate_(min_hit_rate) {}

  std::unique_ptr<DraftSession> start_session(CacheOwner owner, size_t prompt_tokens) override;
  void draft(const DraftBatch& batch) override;

 private:
  double min_hit_rate_;
};

}  // namespace samovar
