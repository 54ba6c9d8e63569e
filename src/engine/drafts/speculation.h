// The settings of speculative decoding, and the choice of drafters that follows from them.
#pragma once

#include "engine/drafts/drafter.h"

namespace samovar {

struct SpeculationOptions {
  bool prompt_lookup = false;  // whether make_drafters() includes prompt look-up
  size_t max_draft_tokens = 16;
  double token_cost = 0.4;     // the time that a draft token adds, as a fraction of a decode step without drafts
  double min_probability = 0;  // see DraftRequest

  // For measuring multi-token prediction: drafts are always as long as they may be, whether or not that pays, and the
  // block's logits are shown before the request's draft gets its token from them.
  bool predicts_always = false;
  std::function<void(const DraftRequest& request, std::span<const float> logits)> on_predicted_logits;
};

// Prompt look-up comes first, because it costs almost nothing. A model is right more often than most matches, so only
// sure ones come before it. `draft_model` and `predictor` may be null.
Drafters make_drafters(const SpeculationOptions& options, std::unique_ptr<Drafter> draft_model,
                       std::unique_ptr<Drafter> predictor = {});

}  // namespace samovar
