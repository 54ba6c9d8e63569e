#include "text/tokenizer/end_of_turn.h"

#include <algorithm>
#include <array>

namespace samovar {
namespace {

// </s> is omitted on purpose. In some vocabularies it is an HTML tag, and models that do stop on it declare it as EOS.
constexpr auto kNames = std::to_array<std::string_view>({
    "<|im_end|>",             // ChatML
    "<|endoftext|>",          // GPT-2 and its descendants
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

bool is_eot_name(std::string_view name) { return std::ranges::find(kNames, name) != kNames.end(); }

std::vector<TokenId> well_known_eot_tokens(const Vocabulary& vocabulary) {
  // In gpt-oss and Solar a reply has several messages, and <|end|> closes only one of them.
  const bool has_channels = vocabulary.find("<|return|>") || vocabulary.find("<|flush|>");
  std::vector<TokenId> ids;
  for (const std::string_view name : kNames) {
    const auto id = vocabulary.find(name);
    if (id && !(has_channels && name == "<|end|>")) ids.push_back(*id);
  }
  // After a tool call, Gemma 4 emits the token that opens the tool's response. It must stop there and not invent one.
  if (const auto id = vocabulary.find("<|tool_response>")) ids.push_back(*id);
  return ids;
}

}  // namespace samovar
