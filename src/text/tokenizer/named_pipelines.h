// A GGUF file does not hold a byte-level tokenizer's pipeline, only a name for it in tokenizer.ggml.pre. These are
// the pipelines behind the names. Where llama.cpp's differs from that of the model's publisher, it is the publisher's.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "text/tokenizer/pre_tokenizer.h"

namespace samovar {

struct NamedPipeline {
  std::string_view names;                          // separated by spaces
  std::array<std::string_view, 6> splits;          // patterns whose matches become words, applied in turn
  std::array<std::string_view, 2> spelled_splits;  // more of them, applied to the words in the byte alphabet
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;  // unless the file says otherwise

  PreTokenizer pre_tokenizer() const;
};

std::span<const NamedPipeline> named_pipelines();

// Null for an unknown name.
const NamedPipeline* find_named_pipeline(std::string_view name);

}  // namespace samovar
