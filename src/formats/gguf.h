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

// Allocates nothing for a count until the file is known to be able to hold that many.
GgufHeader parse_gguf(const FileHead& file);

}  // namespace samovar
