// Fill-in-the-middle (FIM) prompts, which ask a code model for the text between a prefix and a suffix.
#pragma once

#include <string>
#include <vector>

#include "service/served_model.h"

namespace samovar {

struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::vector<File> other_files;  // the most relevant one comes last
  bool may_be_cut = false;
};

// Sets the request's prompt, and adds to its stop tokens. Throws if the model has no FIM tokens.
//
// With `may_be_cut`, the prompt is truncated to leave room in the context for the reply. It loses what is farthest from
// the cursor: first the other files, then the start of the prefix and the end of the suffix. The request's own
// `prompt_cut` truncates in the same way.
void set_infill_prompt(const Infill& infill, const ServedModel& served, GenerationRequest& request);

}  // namespace samovar
