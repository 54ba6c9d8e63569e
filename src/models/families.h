// From a checkpoint to its plan.
#pragma once

#include <optional>
#include <string_view>

#include "formats/checkpoint.h"
#include "plan/plan.h"

namespace samovar {

// Needs headers only, and throws for whatever cannot run: family, settings, shapes, types. The plan points into the
// checkpoint. With `quantize`, float matrices are computed with in that type.
Plan describe_model(const Checkpoint& checkpoint, std::optional<BlockType> quantize = {});

// The family's GGUF name.
std::string_view family_name(const Checkpoint& checkpoint);

}  // namespace samovar
