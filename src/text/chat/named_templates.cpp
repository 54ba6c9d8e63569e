#include "text/chat/named_templates.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace samovar {
namespace {

// In a turn, $text is the message, $trim the same without white space around it, and $role its role.
struct TurnFormat {
  std::string_view name;
  std::string_view start;
  std::string_view default_system;  // follows the start unless a system message does
  std::string_view opening;         // before a user's turn, or before the system messages that are merged into it
  std::string_view system;          // if this or one of the next two is empty, that role uses the user's format
  std::string_view assistant;
  std::string_view tool;
  std::string_view user;
  std::string_view reply;  // the generation prompt
};

constexpr TurnFormat kTurnFormats[] = {
    {.name = "bailing",
     .system = "<role>SYSTEM</role>$text",
     .assistant = "<role>ASSISTANT</role>$text",
     .user = "<role>HUMAN</role>$text",
     .reply = "<role>ASSISTANT</role>"},
    {.name = "bailing-think",
     .system = "<role>SYSTEM</role>$text",
     .assistant = "<role>ASSISTANT</role>$text",
     .user = "<role>HUMAN</role>$text",
     .reply = "<role>ASSISTANT</role><think>"},
    {.name = "bailing2",
     .default_system = "<role>SYSTEM</role>detailed thinking off<|role_end|>",
     .system = "<role>SYSTEM</role>$text<|role_end|>",
     .assistant = "<role>ASSISTANT</role>$text<|role_end|>",
     .user = "<role>HUMAN</role>$text<|role_end|>",
     .reply = "<role>ASSISTANT</role>"},
    {.name = "chatglm3", .start = "[gMASK]sop", .user = "<|$role|>\n $text", .reply = "<|assistant|>"},
    {.name = "chatglm4", .start = "[gMASK]<sop>", .user = "<|$role|>\n$text", .reply = "<|assistant|>\n"},
    {.name = "chatml", .user = "<|im_start|>$role\n$text<|im_end|>\n", .reply = "<|im_start|>assistant\n"},
    {.name = "command-r",
     .system = "<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|>$trim<|END_OF_TURN_TOKEN|>",
     .assistant = "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>$trim<|END_OF_TURN_TOKEN|>",
     .user = "<|START_OF_TURN_TOKEN|><|USER_TOKEN|>$trim<|END_OF_TURN_TOKEN|>",
     .reply = "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>"},
    {.name = "deepseek",
     .system = "$text",
     .assistant = "### Response:\n$text\n<|EOT|>\n",
     .user = "### Instruction:\n$text\n",
     .reply = "### Response:\n"},
    {.name = "deepseek-ocr", .user = "$text"},
    {.name = "deepseek2",
     .system = "$text\n\n",
     .assistant = "Assistant: $text<｜end▁of▁sentence｜>",
     .user = "User: $text\n\n",
     .reply = "Assistant:"},
    {.name = "deepseek3",
     .system = "$text\n\n",
     .assistant = "<｜Assistant｜>$text<｜end▁of▁sentence｜>",
     .user = "<｜User｜>$text",
     .reply = "<｜Assistant｜>"},
    {.name = "exaone-moe", .user = "<|$role|>\n$trim<|endofturn|>\n", .reply = "<|assistant|>\n"},
    {.name = "exaone3",
     .system = "[|$role|]$trim[|endofturn|]\n",
     .assistant = "[|$role|]$trim[|endofturn|]\n",
     .tool = "[|$role|]$trim[|endofturn|]\n",
     .user = "[|user|]$trim\n",
     .reply = "[|assistant|]"},
    {.name = "exaone4",
     .system = "[|$role|]$trim[|endofturn|]\n",
     .assistant = "[|$role|]$trim[|endofturn|]\n",
     .tool = "[|$role|]$trim[|endofturn|]\n",
     .user = "[|user|]$trim\n",
     .reply = "[|assistant|]"},
    {.name = "falcon3", .user = "<|$role|>\n$text\n", .reply = "<|assistant|>\n"},
    {.name = "gemma",
     .opening = "<start_of_turn>user\n",
     .system = "$trim\n\n",
     .assistant = "<start_of_turn>model\n$trim<end_of_turn>\n",
     .user = "$trim<end_of_turn>\n",
     .reply = "<start_of_turn>model\n"},
    {.name = "gigachat",
     .start = "<s>",
     .system = "$text<|message_sep|>",
     .assistant = "assistant<|role_sep|>$text<|message_sep|>",
     .user = "user<|role_sep|>$text<|message_sep|>available functions<|role_sep|>[]<|message_sep|>",
     .reply = "assistant<|role_sep|>"},
    {.name = "glmedge", .user = "<|$role|>\n$text", .reply = "<|assistant|>"},
    {.name = "gpt-oss",
     .assistant = "<|start|>assistant<|message|>$text<|return|>",
     .user = "<|start|>$role<|message|>$text<|end|>",
     .reply = "<|start|>assistant"},
    {.name = "granite",
     .user = "<|start_of_role|>$role<|end_of_role|>$text<|end_of_text|>\n",
     .reply = "<|start_of_role|>assistant<|end_of_role|>"},
    {.name = "granite-4.0",
     .user = "<|start_of_role|>$role<|end_of_role|>$text<|end_of_text|>\n",
     .reply = "<|start_of_role|>assistant<|end_of_role|>"},
    {.name = "granite-4.1",
     .user = "<|start_of_role|>$role<|end_of_role|>$text<|end_of_text|>\n",
     .reply = "<|start_of_role|>assistant<|end_of_role|>"},
    {.name = "grok-2",
     .system = "System: $trim<|separator|>\n\n",
     .assistant = "Assistant: $text<|separator|>\n\n",
     .user = "Human: $trim<|separator|>\n\n",
     .reply = "Assistant:"},
    {.name = "hunyuan-dense",
     .system = "$text<｜hy_place▁holder▁no▁3｜>",
     .assistant = "<｜hy_Assistant｜>$text<｜hy_place▁holder▁no▁2｜>",
     .user = "<｜hy_User｜>$text<｜hy_Assistant｜>"},
    {.name = "hunyuan-moe",
     .system = "<|startoftext|>$text<|extra_4|>",
     .assistant = "$text<|eos|>",
     .user = "<|startoftext|>$text<|extra_0|>"},
    {.name = "hunyuan-vl",
     .start = "<｜hy_begin▁of▁sentence｜>",
     .system = "$text<｜hy_place▁holder▁no▁3｜>",
     .assistant = "$text<｜hy_Assistant｜>",
     .user = "$text<｜hy_User｜>"},
    {.name = "kimi-k2",
     .system = "<|im_system|>$role<|im_middle|>$text<|im_end|>",
     .assistant = "<|im_assistant|>$role<|im_middle|>$text<|im_end|>",
     .tool = "<|im_system|>$role<|im_middle|>$text<|im_end|>",
     .user = "<|im_user|>$role<|im_middle|>$text<|im_end|>",
     .reply = "<|im_assistant|>assistant<|im_middle|>"},
    {.name = "llama2", .opening = "[INST] ", .system = "$text\n", .assistant = "$text</s>", .user = "$text [/INST]"},
    {.name = "llama2-sys",
     .opening = "[INST] ",
     .system = "<<SYS>>\n$text\n<</SYS>>\n\n",
     .assistant = "$text</s>",
     .user = "$text [/INST]"},
    {.name = "llama2-sys-bos",
     .opening = "<s>[INST] ",
     .system = "<<SYS>>\n$text\n<</SYS>>\n\n",
     .assistant = "$text</s>",
     .user = "$text [/INST]"},
    {.name = "llama2-sys-strip",
     .opening = "[INST] ",
     .system = "<<SYS>>\n$trim\n<</SYS>>\n\n",
     .assistant = "$trim</s>",
     .user = "$trim [/INST]"},
    {.name = "llama3",
     .user = "<|start_header_id|>$role<|end_header_id|>\n\n$trim<|eot_id|>",
     .reply = "<|start_header_id|>assistant<|end_header_id|>\n\n"},
    {.name = "llama4",
     .user = "<|header_start|>$role<|header_end|>\n\n$trim<|eot|>",
     .reply = "<|header_start|>assistant<|header_end|>\n\n"},
    {.name = "megrez",
     .user = "<|role_start|>$role<|role_end|>$text<|turn_end|>",
     .reply = "<|role_start|>assistant<|role_end|>"},
    {.name = "minicpm", .system = "$trim", .assistant = "$trim", .user = "<用户>$trim<AI>"},
    {.name = "mistral-v1",
     .opening = " [INST] ",
     .system = "$text\n\n",
     .assistant = " $text</s>",
     .user = "$text [/INST]"},
    {.name = "mistral-v3",
     .opening = "[INST] ",
     .system = "$text\n\n",
     .assistant = " $trim</s>",
     .user = "$text[/INST]"},
    {.name = "mistral-v3-tekken",
     .opening = "[INST]",
     .system = "$text\n\n",
     .assistant = "$text</s>",
     .user = "$text[/INST]"},
    {.name = "mistral-v7",
     .system = "[SYSTEM_PROMPT] $text[/SYSTEM_PROMPT]",
     .assistant = " $text</s>",
     .user = "[INST] $text[/INST]"},
    {.name = "mistral-v7-tekken",
     .system = "[SYSTEM_PROMPT]$text[/SYSTEM_PROMPT]",
     .assistant = "$text</s>",
     .user = "[INST]$text[/INST]"},
    {.name = "monarch", .user = "<s>$role\n$text</s>\n", .reply = "<s>assistant\n"},
    {.name = "openchat",
     .system = "$text<|end_of_turn|>",
     .assistant = "GPT4 Correct Assistant: $text<|end_of_turn|>",
     .user = "GPT4 Correct User: $text<|end_of_turn|>",
     .reply = "GPT4 Correct Assistant:"},
    {.name = "orion",
     .opening = "Human: ",
     .system = "$text\n\n",
     .assistant = "$text</s>",
     .user = "$text\n\nAssistant: </s>"},
    {.name = "pangu-embedded",
     .default_system = "[unused9]系统：[unused10]",
     .system = "[unused9]系统：$text[unused10]",
     .assistant = "[unused9]助手：$text[unused10]",
     .tool = "[unused9]工具：$text[unused10]",
     .user = "[unused9]用户：$text[unused10]",
     .reply = "[unused9]助手："},
    {.name = "phi3", .user = "<|$role|>\n$text<|end|>\n", .reply = "<|assistant|>\n"},
    {.name = "phi4", .user = "<|im_start|>$role<|im_sep|>$text<|im_end|>", .reply = "<|im_start|>assistant<|im_sep|>"},
    {.name = "rwkv-world",
     .system = "System: $trim\n\n",
     .assistant = "Assistant: $trim\n\n",
     .user = "User: $trim\n\n",
     .reply = "Assistant:"},
    {.name = "seed_oss",
     .assistant = "<seed:bos>assistant\n$trim<seed:eos>",
     .user = "<seed:bos>$role\n$text<seed:eos>",
     .reply = "<seed:bos>assistant\n"},
    {.name = "smolvlm",
     .start = "<|im_start|>",
     .system = "$text\n\n",
     .assistant = "Assistant: $text<end_of_utterance>\n",
     .user = "User: $text<end_of_utterance>\n",
     .reply = "Assistant:"},
    {.name = "solar-open", .user = "<|begin|>$role<|content|>$text<|end|>", .reply = "<|begin|>assistant"},
    {.name = "vicuna",
     .system = "$text\n\n",
     .assistant = "ASSISTANT: $text</s>\n",
     .user = "USER: $text\n",
     .reply = "ASSISTANT:"},
    {.name = "vicuna-orca",
     .system = "SYSTEM: $text\n",
     .assistant = "ASSISTANT: $text</s>\n",
     .user = "USER: $text\n",
     .reply = "ASSISTANT:"},
    {.name = "yandex",
     .assistant = " Ассистент: $text\n\n",
     .user = " Пользователь: $text\n\n",
     .reply = " Ассистент:[SEP]"},
    {.name = "zephyr", .user = "<|$role|>\n$text<|endoftext|>\n", .reply = "<|assistant|>\n"},
};

// No format contains a quote or a backslash, so only line ends need escaping.
std::string jinja_expression(std::string_view turn) {
  std::string text = fmt::format("'{}'", turn);
  for (const auto& [from, to] : {std::pair<std::string_view, std::string_view>{"\n", "\\n"},
                                 {"$role", "' + message.role + '"},
                                 {"$text", "' + text + '"},
                                 {"$trim", "' + text | trim + '"}}) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
  }
  return text;
}

std::string jinja_for(const TurnFormat& format) {
  const auto print = [](std::string_view text) { return text.empty() ? "" : "{{- " + jinja_expression(text) + " }}"; };
  const auto print_if = [&](const std::string& condition, std::string_view text) {
    return text.empty() ? "" : "{%- if " + condition + " %}" + print(text) + "{% endif %}\n";
  };
  std::string source = print(format.start) + print_if("messages[0].role != 'system'", format.default_system);
  source += "{%- for message in messages %}\n{%- set text = message.content or '' %}\n";
  source += print_if("message.role != 'assistant' and (loop.first or loop.previtem.role != 'system')", format.opening);
  std::string branch = "if";
  for (const auto& [role, turn] :
       {std::pair{"system", format.system}, {"assistant", format.assistant}, {"tool", format.tool}}) {
    if (!turn.empty())
      source += "{%- " + std::exchange(branch, "elif") + " message.role == '" + role + "' %}" + print(turn) + "\n";
  }
  source += branch == "if" ? print(format.user) + "\n" : "{%- else %}" + print(format.user) + "{% endif %}\n";
  return source + "{%- endfor %}\n" + print_if("add_generation_prompt", format.reply);
}

}  // namespace

std::optional<std::string> template_named(std::string_view name) {
  if (name == "hunyuan-ocr") name = "hunyuan-vl";  // its name in earlier releases
  const auto* found = std::ranges::find(kTurnFormats, name, &TurnFormat::name);
  return found == std::end(kTurnFormats) ? std::nullopt : std::optional(jinja_for(*found));
}

std::vector<std::string_view> template_names() {
  std::vector<std::string_view> names;
  for (const TurnFormat& format : kTurnFormats) names.push_back(format.name);
  return names;
}

}  // namespace samovar
