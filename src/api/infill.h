// Prompts that ask a code model to fill in the middle of a file.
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
  std::vector<File> other_files;  // the one that matters most comes last
  bool may_be_cut = false;
};

// Sets the order's prompt and adds to its end tokens. Throws if the model has no tokens for this.
//
// An infill that may be cut leaves room in the context for the order's reply, and loses what lies farthest from the
// cursor: first the other files, then the start of the prefix and the end of the suffix. An order's own cut
// works in the same way.
void infill_request(const Infill& infill, const ServedModel& served, GenerationRequest& request);

}  // namespace samovar
