#include "engine/drafts/speculation.h"

#include "engine/drafts/prompt_lookup.h"

namespace samovar {

Drafters make_drafters(const SpeculationOptions& options, std::unique_ptr<Drafter> draft_model,
                       std::unique_ptr<Drafter> predictor) {
  constexpr double kSureHitRate = 0.8;
  Drafters drafters;
  if (predictor) {
    if (options.prompt_lookup) drafters.push_back(std::make_unique<PromptLookup>(kSureHitRate));
    drafters.push_back(std::move(predictor));
  }
  if (options.prompt_lookup) drafters.push_back(std::make_unique<PromptLookup>());
  if (draft_model) drafters.push_back(std::move(draft_model));
  return drafters;
}

}  // namespace samovar
