#include "text/tokenizer/turn_ends.h"

#include <algorithm>
#include <array>

namespace samovar {
namespace {

// </s> is missing on purpose: in some vocabularies it is an HTML tag, and files that end on it say so.
constexpr auto kNames = std::to_array<std::string_view>({
    "<|im_end|>",             // ChatML
    "<|endoftext|>",          // GPT-2 and its heirs
    "<|eot_id|>",             // Llama 3
    "<|eom_id|>",             // Llama 3, after a tool call
    "<|end_of_text|>",        // Llama 3, Granite
    "<|end|>",                // Phi
    "<|END_OF_TURN_TOKEN|>",  // Command R
    "<|end_of_turn|>",        // OpenChat
    "<|return|>",             // gpt-oss
    "<|call|>",               // gpt-oss, after a tool call
    "<eos>",                  // Gemma
    "<end_of_turn>",          // Gemma
    "<turn|>",                // Gemma 4
    "<｜end▁of▁sentence｜>",  // DeepSeek
});

}  // namespace

bool is_turn_end_name(std::string_view name) { return std::ranges::find(kNames, name) != kNames.end(); }

std::vector<TokenId> well_known_turn_ends(const Vocabulary& vocabulary) {
  // In gpt-oss and Solar, <|end|> closes one of the several messages in a reply.
  const bool has_channels = vocabulary.find("<|return|>") || vocabulary.find("<|flush|>");
  std::vector<TokenId> ids;
  for (const std::string_view name : kNames) {
    const auto id = vocabulary.find(name);
    if (id && !(has_channels && name == "<|end|>")) ids.push_back(*id);
  }
  // Gemma 4 opens the tool's answer after a call, and must not go on to write it.
  if (const auto id = vocabulary.find("<|tool_response>")) ids.push_back(*id);
  return ids;
}

}  // namespace samovar
