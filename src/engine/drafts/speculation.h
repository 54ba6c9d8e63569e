// The settings of speculative decoding, and the choice of drafters that follows from them.
#pragma once

#include "engine/drafts/drafter.h"

namespace samovar {

struct SpeculationOptions {
  bool prompt_lookup = false;  // whether make_drafters() includes prompt look-up
  size_t max_draft_tokens = 16;
  double token_cost = 0.4;  // the time that a draft token adds, as a fraction of a decode step without drafts
};

// Prompt look-up comes first, because it costs almost nothing. `draft_model` may be null.
Drafters make_drafters(const SpeculationOptions& options, std::unique_ptr<Drafter> draft_model);

}  // namespace samovar
