// Presents a GGUF source's tensors as GgufTensors, the form in which models/gguf_view.h presents a Hugging Face
// folder's.
#pragma once

#include <vector>

#include "models/gguf_view.h"

namespace samovar {

// Sorted by layer. A matrix's scale tensor is attached to the matrix instead of being listed. As in the view of a
// folder, the KV cache's scales are left out.
std::vector<GgufTensor> tensors_of_gguf(const Checkpoint& checkpoint);

// "blk.0.attn_q.scale" for "blk.0.attn_q.weight".
std::string scale_name_of(const std::string& matrix_name);

}  // namespace samovar
