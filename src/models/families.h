// The entry to models/: finds a checkpoint's family, and builds its plan, which is the forward pass as a list of ops.
//
//   text/        one file for each family
//   vision/      one file for each vision tower; its entry is vision_families.h
//   blocks/      the layers that families share: attention, MLPs, MoE, RoPE and so on
//   checkpoint/  settings and tensors under their GGUF names, whichever format holds them
#pragma once

#include <optional>
#include <string_view>

#include "formats/checkpoint.h"
#include "models/describe_options.h"
#include "models/family.h"
#include "models/gguf_view.h"
#include "plan/plan.h"

namespace samovar {

// Needs only the files' headers, not the weights. Throws if the family, a setting, a shape or a type is not supported.
// The plan points into the checkpoint, which must outlive it. If the model pools, the plan outputs hidden states or
// scores instead of logits.
Plan describe_model(const Checkpoint& checkpoint, const DescribeOptions& options = {});

// Whether the checkpoint is no model, but only a multi-token prediction block: an assistant, or an mtp-*.gguf file.
bool is_prediction_file(const Checkpoint& checkpoint);

// Adds the block in such a file to the plan of `model`, which has none yet. Throws if it was made for another model.
// The plan then points into the file too.
void add_prediction_file(Plan& plan, const Checkpoint& model, const Checkpoint& file, const DescribeOptions& options);

// How the model pools its hidden states. Empty if it generates text.
std::optional<Pooling> pooling_of(const Checkpoint& checkpoint, const Purpose& purpose);

// The checkpoint as a GGUF file, for conversion. describe_model must have accepted it. The view points into the
// checkpoint. It omits the KV cache's FP8 scales, which are in Plan::kv_caches. Logs a warning if the model has a
// setting that other engines do not read from GGUF files.
GgufView view_as_gguf(const Checkpoint& checkpoint, bool with_prediction);

// Throws if samovar cannot run it.
const Family& family_of(const Checkpoint& checkpoint);

// The family's GGUF name.
std::string_view family_name(const Checkpoint& checkpoint);

}  // namespace samovar
