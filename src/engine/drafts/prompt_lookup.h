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
  std::unique_ptr<DraftSession> start_session(CacheOwner owner, size_t prompt_tokens) override;
  void draft(const DraftBatch& batch) override;
};

}  // namespace samovar
