// Parses and validates the JSON header of one safetensors file.
#pragma once

#include <vector>

#include "formats/tensor.h"

namespace samovar {

std::vector<Tensor> parse_safetensors(const FileHead& file);

}  // namespace samovar
