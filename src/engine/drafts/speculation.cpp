#include "engine/drafts/speculation.h"

#include "engine/drafts/prompt_lookup.h"

namespace samovar {

Drafters make_drafters(const SpeculationOptions& options, std::unique_ptr<Drafter> draft_model,
                       std::unique_ptr<Drafter> predictor) {
  constexpr double kSureHitRate = 0.8;
  Drafters drafters;
  if (options.prompt_lookup && (predictor || draft_model))
    drafters.push_back(std::make_unique<PromptLookup>(kSureHitRate));
  if (predictor) drafters.push_back(std::move(predictor));
  if (draft_model) drafters.push_back(std::move(draft_model));
  if (options.prompt_lookup) drafters.push_back(std::make_unique<PromptLookup>());
  return drafters;
}

}  // namespace samovar
