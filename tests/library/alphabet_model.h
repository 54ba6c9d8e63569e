// A model whose next token depends on the last alone, so that its replies are known. Each byte but a space is a token.
//
//   After a letter   it goes on to "z", and ends.
//   After a digit    it counts, from 9 to 0 again, and never ends.
//   After "!"        it writes "é", one byte at a time.
//   After "?"        it reasons "PQ", and answers "xyz".
//   After all else   it writes "a".
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "formats/model_bytes.h"

namespace samovar::test {

enum AlphabetToken : uint32_t { kBegin = 256, kEnd, kThink, kEndThink, kAlphabetTokens };
constexpr uint64_t kAlphabetWidth = 288;

// The prompt ends with the template variable `opening`, so its last character chooses the reply. Without it, the prompt
// ends with a newline.
constexpr const char* kAlphabetTemplate =
    "{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{{ opening }}{% endif %}{# <think></think> #}";

inline uint32_t alphabet_next_token(uint32_t token) {
  switch (token) {
    case 'z':
    case 0xA9:
      return kEnd;
    case '9':
      return '0';
    case '!':
      return 0xC3;
    case 0xC3:
      return 0xA9;
    case '?':
      return kThink;
    case kThink:
      return 'P';
    case 'Q':
      return kEndThink;
    case kEndThink:
      return 'x';
    default:
      return token == 'P' || (token >= 'a' && token < 'z') || (token >= '0' && token < '9') ? token + 1 : 'a';
  }
}

inline std::vector<std::string> alphabet_settings() {
  constexpr uint32_t kI32 = 5;
  enum TokenType : int32_t { kControl = 3, kUserDefined = 4, kByte = 6 };
  const auto list = [](uint32_t type) { return raw(kList, type, uint64_t{kAlphabetTokens}); };
  std::string tokens = list(kText);
  std::string types = list(kI32);
  for (int byte = 0; byte < 256; ++byte) {
    tokens += counted(fmt::format("<0x{:02X}>", byte));
    types += raw(kByte);
  }
  tokens += counted("<s>") + counted("</s>") + counted("<think>") + counted("</think>");
  types += raw(kControl, kControl, kUserDefined, kUserDefined);
  return {counted("general.architecture") + raw(kText) + counted("llama"),
          counted("llama.block_count") + raw(kU32, 1U),
          counted("llama.context_length") + raw(kU32, 1U << 20),
          counted("llama.embedding_length") + raw(kU32, uint32_t{kAlphabetWidth}),
          counted("llama.feed_forward_length") + raw(kU32, 32U),
          counted("llama.attention.head_count") + raw(kU32, 1U),
          counted("llama.attention.key_length") + raw(kU32, 32U),
          counted("llama.attention.value_length") + raw(kU32, 32U),
          counted("llama.attention.layer_norm_rms_epsilon") + raw(kF32, 1e-9F),
          counted("tokenizer.ggml.model") + raw(kText) + counted("llama"),
          counted("tokenizer.ggml.tokens") + tokens,
          counted("tokenizer.ggml.token_type") + types,
          counted("tokenizer.ggml.scores") + list(kF32) + std::string(kAlphabetTokens * sizeof(float), '\0'),
          counted("tokenizer.ggml.bos_token_id") + raw(kU32, kBegin),
          counted("tokenizer.ggml.eos_token_id") + raw(kU32, kEnd),
          counted("tokenizer.ggml.add_bos_token") + raw(kBool, true),
          counted("tokenizer.ggml.add_space_prefix") + raw(kBool, false),
          counted("tokenizer.chat_template") + raw(kText) + counted(kAlphabetTemplate)};
}

// Embeddings are one-hot, and the layer's weights are zero, so the output matrix alone picks the next token.
inline std::string alphabet_model() {
  GgufFile file{.values = alphabet_settings()};
  const auto add = [&file](const std::string& name, const std::vector<uint64_t>& shape, std::span<const float> values) {
    file.tensors.push_back(gguf_tensor(name + ".weight", shape, kTensorF32, file.data.size()));
    file.data += as_text(std::as_bytes(values));
  };
  std::vector<float> embedding(kAlphabetTokens * kAlphabetWidth);
  std::vector<float> output = embedding;
  for (uint32_t token = 0; token < kAlphabetTokens; ++token) {
    embedding[token * kAlphabetWidth + token] = 1;
    output[alphabet_next_token(token) * kAlphabetWidth + token] = 5;
  }
  add("token_embd", {kAlphabetWidth, kAlphabetTokens}, embedding);
  add("output", {kAlphabetWidth, kAlphabetTokens}, output);
  const std::vector<float> ones(kAlphabetWidth, 1);
  const std::vector<float> zeros(kAlphabetWidth * 32);
  for (const char* name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) add(name, {kAlphabetWidth}, ones);
  for (const char* name : {"blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_v", "blk.0.ffn_gate", "blk.0.ffn_up"})
    add(name, {kAlphabetWidth, 32}, zeros);
  for (const char* name : {"blk.0.attn_output", "blk.0.ffn_down"}) add(name, {32, kAlphabetWidth}, zeros);
  return file.bytes();
}

}  // namespace samovar::test
