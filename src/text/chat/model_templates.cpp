#include "text/chat/model_templates.h"

#include "base/error.h"
#include "base/text_file.h"

namespace samovar {
namespace {

namespace fs = std::filesystem;

using Tokens = std::map<std::string, std::string>;

constexpr struct {
  const char* variable;
  const char* gguf_key;
} kSpecialTokens[] = {
    {"bos_token", "tokenizer.ggml.bos_token_id"},       {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},   {"pad_token", "tokenizer.ggml.padding_token_id"},
    {"sep_token", "tokenizer.ggml.seperator_token_id"},  // GGUF spells it so
    {"cls_token", "tokenizer.ggml.cls_token_id"},       {"mask_token", "tokenizer.ggml.mask_token_id"},
};

void add_setting(TemplateSources& sources, const std::string& name, const Settings& settings, const std::string& key) {
  std::string text = settings.text(key).value_or("");
  if (!text.empty()) sources[name] = {fmt::format("{} in {}", key, settings.source()), std::move(text)};
}

void add_file(TemplateSources& sources, const std::string& name, const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(path, ignored))) sources[name] = {path.string(), read_text_file(path)};
}

TemplateSources templates_in_gguf(const Settings& metadata) {
  TemplateSources sources;
  add_setting(sources, "default", metadata, "tokenizer.chat_template");
  add_setting(sources, "tool_use", metadata, "tokenizer.chat_template.tool_use");
  return sources;
}

// `chat_template` is a text, or a list of objects with a name and a template.
TemplateSources templates_in_json(const Settings& settings) {
  TemplateSources sources;
  add_setting(sources, "default", settings, "chat_template");
  for (size_t i = 0; const auto name = settings.text(fmt::format("chat_template.{}.name", i)); ++i) {
    add_setting(sources, *name, settings, fmt::format("chat_template.{}.template", i));
  }
  return sources;
}

Tokens tokens_in_gguf(const Settings& metadata) {
  Tokens tokens;
  const Settings::Texts* texts = metadata.texts("tokenizer.ggml.tokens");
  for (const auto& token : kSpecialTokens) {
    const int64_t id = metadata.integer(token.gguf_key).value_or(-1);
    if (texts != nullptr && id >= 0 && id < std::ssize(*texts)) tokens[token.variable] = (*texts)[id];
  }
  return tokens;
}

// Each token is a text, or an object with its text as `content`.
Tokens tokens_in_json(const Settings& settings) {
  Tokens tokens;
  for (const auto& token : kSpecialTokens) {
    const std::string key = token.variable;
    if (const auto text = settings.text(settings.has(key) ? key : key + ".content")) tokens[key] = *text;
  }
  return tokens;
}

// Older folders, such as GPT-2's, name no token; but config.json has their ids.
Tokens tokens_by_id(const Settings& config, const Settings& tokenizer) {
  Tokens tokens;
  for (const auto& token : kSpecialTokens) {
    const Settings::Integers ids = config.one_or_more_integers(std::string(token.variable) + "_id");
    for (size_t i = 0; const auto id = tokenizer.integer(fmt::format("added_tokens.{}.id", i)); ++i) {
      const auto text = tokenizer.text(fmt::format("added_tokens.{}.content", i));
      if (text && !ids.empty() && ids.front() == *id) tokens[token.variable] = *text;
    }
  }
  return tokens;
}

}  // namespace

TemplateSources find_chat_templates(const Checkpoint& checkpoint) {
  if (checkpoint.format() == CheckpointFormat::gguf) return templates_in_gguf(checkpoint.settings());
  TemplateSources sources;
  if (checkpoint.path().empty()) return sources;
  add_file(sources, "default", checkpoint.path() / "chat_template.jinja");
  add_file(sources, "tool_use", checkpoint.path() / "additional_chat_templates" / "tool_use.jinja");
  for (const char* file : {"tokenizer_config.json", "chat_template.json"}) {
    if (!sources.contains("default")) sources.merge(templates_in_json(checkpoint.side_settings(file)));
  }
  return sources;
}

Tokens find_special_tokens(const Checkpoint& checkpoint) {
  if (checkpoint.format() == CheckpointFormat::gguf) return tokens_in_gguf(checkpoint.settings());
  Tokens tokens = tokens_in_json(checkpoint.side_settings("tokenizer_config.json"));
  tokens.merge(tokens_in_json(checkpoint.side_settings("special_tokens_map.json")));
  return tokens.empty() ? tokens_by_id(checkpoint.settings(), checkpoint.side_settings("tokenizer.json")) : tokens;
}

}  // namespace samovar
