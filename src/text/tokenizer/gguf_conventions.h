// What the reader and the exporter of GGUF's tokenizer keys must agree on.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

inline std::string gguf_tokenizer_key(std::string_view name) { return std::string("tokenizer.ggml.").append(name); }

enum class GgufTokenType { undefined, normal, unknown, control, user_defined, unused, byte };

constexpr std::array kKindsByGgufType{TokenKind::unused, TokenKind::normal, TokenKind::control, TokenKind::control,
                                      TokenKind::added,  TokenKind::unused, TokenKind::byte};

// Of two types for one kind, the later is the usual one.
inline GgufTokenType gguf_type_of(TokenKind kind) {
  const auto type = std::find(kKindsByGgufType.rbegin(), kKindsByGgufType.rend(), kind);
  return static_cast<GgufTokenType>(kKindsByGgufType.rend() - type - 1);
}

// Phi-3's turn markers are trained to take the white space after them along, and GGUF has no place for that flag.
inline bool phi3_strips_after(std::string_view name) {
  return name != "<unk>" && name != "<s>" && name != "<|endoftext|>";
}

}  // namespace samovar
