#include "engine/drafts/speculation.h"

#include "engine/drafts/prompt_lookup.h"

namespace samovar {

Drafters make_drafters(const SpeculationOptions& options, std::unique_ptr<Drafter> draft_model) {
  Drafters drafters;
  if (options.prompt_lookup) drafters.push_back(std::make_unique<PromptLookup>());
  if (draft_model) drafters.push_back(std::move(draft_model));
  return drafters;
}

}  // namespace samovar
