// Decides whether a model drafts with multi-token prediction (MTP), and with which block: its own, or one in the file
// that is given as the draft model. If a block that the user did not turn off is left out, the plan's notes say why.
#pragma once

#include <memory>

#include "formats/checkpoint.h"
#include "runtime/model_options.h"

namespace samovar {

// Null unless the options' draft model is only a prediction block.
std::unique_ptr<Checkpoint> open_prediction_file(const ModelOptions& options);

// The model's plan, with a draft pass if one is wanted and can run. `file` is what open_prediction_file() returned.
// Throws if a block was asked for and cannot run.
Plan describe_with_prediction(const Checkpoint& model, const Checkpoint* file, const ModelOptions& options,
                              bool with_media);

}  // namespace samovar
