// The kinds of file that the converter writes, and which block type each tensor gets in them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "convert/tensor_reader.h"

namespace samovar {

struct FileType {
  std::string_view name;
  int64_t gguf_id;  // for general.file_type
  BlockType usual;
  BlockType output;          // of the matrix that gives the logits
  BlockType finer = usual;   // of the matrices whose errors cost most
  size_t finer_eighths = 0;  // so many eighths of them get it
};

std::span<const FileType> file_types();

// One for each tensor. It logs the tensors whose rows do not fit the blocks, and warns of those quantized twice.
std::vector<BlockType> choose_types(std::span<const GgufTensor> tensors, const FileType& file_type,
                                    TensorReader& reader);

// Whether the source holds all of the tensor in this type, with at most one scale for a row. It is then copied.
bool is_stored_as(const GgufTensor& tensor, BlockType type);

}  // namespace samovar
