// The header of one GGUF file, version 2 or 3.
#pragma once

#include <vector>

#include "formats/settings.h"
#include "formats/tensor.h"

namespace samovar {

struct GgufHeader {
  Settings metadata;
  std::vector<Tensor> tensors;
};

// Allocates for what it has read, never for what a count announces.
GgufHeader parse_gguf(const FileHead& file);

}  // namespace samovar
