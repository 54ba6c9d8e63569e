// The entry to models/vision/: finds the vision tower in a model's folder or in an mmproj file, and describes it.
#pragma once

#include "formats/checkpoint.h"
#include "models/describe_options.h"
#include "models/gguf_view.h"
#include "models/vision/vision_model.h"

namespace samovar {

// Whether the checkpoint is an mmproj file with a vision tower, or a folder that holds one beside its text model.
// A folder counts only if its tower is of a known kind, since the text model runs without it.
bool has_vision_tower(const Checkpoint& checkpoint);

// `tower` holds the tower, and `model` the text model; for a folder they are the same. Needs only the files' headers.
// Throws if the tower is of an unknown kind, or belongs to another model. The result points into `tower`.
VisionModel describe_vision(const Checkpoint& tower, const Checkpoint& model, const DescribeOptions& options,
                            const PictureLimits& limits = {});

// A folder's tower as an mmproj file, for conversion. describe_vision() must have accepted it. The view points into the
// folder.
GgufView view_as_mmproj(const Checkpoint& folder);

}  // namespace samovar
