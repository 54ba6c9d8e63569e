// A GGUF file's tensors in the form that a Hugging Face checkpoint's have in its view.
#pragma once

#include <vector>

#include "models/gguf_view.h"

namespace samovar {

// Layer by layer. A matrix takes its scales along. Like the view, it leaves out the cache's scales.
std::vector<GgufTensor> tensors_of_gguf(const Checkpoint& checkpoint);

// "blk.0.attn_q.scale" for "blk.0.attn_q.weight".
std::string scale_name_of(const std::string& matrix_name);

}  // namespace samovar
