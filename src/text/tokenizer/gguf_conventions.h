// The conventions for GGUF's tokenizer.ggml.* keys that gguf_reader.cpp and gguf_export.cpp share.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

inline std::string gguf_tokenizer_key(std::string_view name) { return std::string("tokenizer.ggml.").append(name); }

// The values of tokenizer.ggml.token_type.
enum class GgufTokenType { undefined, normal, unknown, control, user_defined, unused, byte };

constexpr std::array kKindsByGgufType{TokenKind::unused, TokenKind::normal, TokenKind::control, TokenKind::control,
                                      TokenKind::added,  TokenKind::unused, TokenKind::byte};

// The inverse of kKindsByGgufType. Where two GGUF types map to one kind, returns the later, which is the usual one.
inline GgufTokenType gguf_type_of(TokenKind kind) {
  const auto type = std::find(kKindsByGgufType.rbegin(), kKindsByGgufType.rend(), kind);
  return static_cast<GgufTokenType>(kKindsByGgufType.rend() - type - 1);
}

// Phi-3 was trained with rstrip on its turn markers, so they consume the white space after them. GGUF cannot store that
// flag, so it is inferred from the token's name.
inline bool phi3_has_rstrip(std::string_view name) {
  return name != "<unk>" && name != "<s>" && name != "<|endoftext|>";
}

}  // namespace samovar
