// From a checkpoint to its plan.
#pragma once

#include <optional>
#include <string_view>

#include "formats/checkpoint.h"
#include "models/describe_options.h"
#include "models/gguf_view.h"
#include "plan/plan.h"

namespace samovar {

// Needs headers only, and throws for whatever cannot run: family, settings, shapes, types. The plan points into the
// checkpoint. If the model pools, the plan ends in hidden rows or scores, and not in logits.
Plan describe_model(const Checkpoint& checkpoint, const DescribeOptions& options = {});

// Nothing if the model generates.
std::optional<Pooling> pooling_of(const Checkpoint& checkpoint, const Purpose& purpose);

// For a model that describe_model has passed. The view points into the checkpoint. It leaves out the cache's scales,
// which are in the plan's stores. Logs a warning if the model has a setting that other engines do not read from GGUF
// files.
GgufView view_as_gguf(const Checkpoint& checkpoint);

// The family's GGUF name.
std::string_view family_name(const Checkpoint& checkpoint);

}  // namespace samovar
