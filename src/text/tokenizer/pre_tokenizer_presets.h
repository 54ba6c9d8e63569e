// The presets that tokenizer.ggml.pre can name. For byte-level BPE, a GGUF file stores only this name, and not the
// pre-tokenizer's regexes or options. Where llama.cpp's preset differs from the model publisher's tokenizer, the
// publisher's is used.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "text/tokenizer/pre_tokenizer.h"

namespace samovar {

struct PreTokenizerPreset {
  // Aliases, separated by spaces. The GGUF export writes the first.
  std::string_view names;
  // Regexes that split the text, applied in order. Each match becomes a word of its own. Unused entries are empty.
  std::array<std::string_view, 6> patterns;
  // More regexes, applied after the words have been mapped to the byte-level alphabet.
  std::array<std::string_view, 2> byte_level_patterns;
  bool nfc = false;  // normalize to NFC first
  bool ignore_merges = false;
  bool adds_bos = false;  // the default for add_bos_token

  PreTokenizer pre_tokenizer() const;
};

std::span<const PreTokenizerPreset> pre_tokenizer_presets();

// Null for an unknown name.
const PreTokenizerPreset* find_preset(std::string_view name);

}  // namespace samovar
