// The file types (quantization mixes, such as Q4_K_M) that the converter writes, and the block type that each tensor
// gets in them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "convert/tensor_reader.h"

namespace samovar {

struct FileType {
  std::string_view name;
  int64_t gguf_id;              // for general.file_type
  BlockType base;               // for most matrices
  BlockType output;             // for the output matrix (LM head)
  BlockType upgraded = base;    // for the matrices that are most sensitive to quantization
  size_t upgraded_eighths = 0;  // the fraction of those matrices that is upgraded, in eighths
};

std::span<const FileType> file_types();

// Returns one type for each tensor. Logs fallbacks for rows that do not fit the block size, and warns of requantizing.
std::vector<BlockType> choose_types(std::span<const GgufTensor> tensors, const FileType& file_type,
                                    TensorReader& reader);

// Whether the source stores the whole tensor in this type, with at most one scale per row. If so, its bytes can be
// copied.
bool is_stored_as(const GgufTensor& tensor, BlockType type);

}  // namespace samovar
