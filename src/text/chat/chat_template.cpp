#include "text/chat/chat_template.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/remedy.h"
#include "base/text_file.h"
#include "text/chat/template_variables.h"
#include "text/jinja/lexer.h"
#include "text/jinja/template.h"

namespace samovar {
namespace {

const char* template_remedy() {
  return remedy("Give a Jinja chat template with --chat-template-file.",
                "Give a Jinja chat template as 'chat_template_file'.");
}

constexpr std::string_view kPlainTranscript = R"(
{%- if tools %}{{ raise_exception('tools need a model with a chat template') }}{% endif %}
{% for message in messages %}
  {% if message.tool_calls %}{{ raise_exception('tool calls need a model with a chat template') }}{% endif %}
  {% set text = message.content if message.content is string else message.content | join('\n', attribute='text') %}
{{ message.role | capitalize }}: {{ text | trim }}
{% endfor %}
{% if add_generation_prompt %}Assistant:{% endif %})";

jinja::Template compile(const TemplateSource& source) {
  // UTF-16 without its byte order mark is valid UTF-8, with a zero byte beside each letter.
  if (source.text.find('\0') < 2) fail("{} is not UTF-8 text. Save it as UTF-8.", source.origin);
  // A template's name, or a template in another language, is valid Jinja that prints itself.
  if (source.text.find("messages") == std::string::npos) {
    fail("{} never reads `messages`, so it is not a chat template. {}", source.origin, template_remedy());
  }
  return {source.origin, without_byte_order_mark(source.text)};
}

// The templates must have compiled, so that tokenizing them cannot fail.
TemplateWords words_in(const TemplateSources& sources) {
  using Type = jinja::Token::Type;
  TemplateWords words;
  std::set<std::pair<const void*, std::string>> seen;
  for (const char* name : {"default", "tool_use"}) {
    if (!sources.contains(name)) continue;
    bool follows_dot = false;
    for (const jinja::Token& token : jinja::tokenize(without_byte_order_mark(sources.at(name).text))) {
      std::vector<std::string>& names = follows_dot ? words.attributes : words.variables;
      std::vector<std::string>& kind = token.type == Type::string ? words.strings : names;
      const bool is_word = token.type == Type::string || token.type == Type::name;
      if (is_word && seen.emplace(&kind, token.text).second) kind.push_back(token.text);
      follows_dot = token.type == Type::symbol && token.text == ".";
    }
  }
  return words;
}

}  // namespace

struct ChatTemplate::Parts {
  std::string source;
  jinja::Template default_template;
  std::optional<jinja::Template> for_tools;
  std::map<std::string, std::string> special_tokens;
  std::vector<std::string> stop_texts;
  TemplateWords words;

  MarkedText render(jinja::Dict variables, std::optional<std::time_t> now) const {
    for (const auto& [name, text] : special_tokens) {
      if (variables.find(name) == nullptr) variables.set(jinja::Value::string(name), jinja::Value::string(text));
    }
    const bool has_tools = !variables.find("tools")->is(jinja::Kind::none);
    return (has_tools && for_tools ? *for_tools : default_template).render(variables, {.now = now});
  }
};

ChatTemplate::ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

ChatTemplate ChatTemplate::plain_transcript() {
  return ChatTemplate(
      std::make_shared<const Parts>(Parts{.source = std::string(kPlainTranscript),
                                          .default_template = {"The plain transcript", kPlainTranscript},
                                          .stop_texts = {"\nUser:", "\nAssistant:"}}));
}

ChatTemplate ChatTemplate::load(const Checkpoint& checkpoint,
                                const std::optional<std::filesystem::path>& template_file) {
  if (template_file) return from_source(checkpoint, {template_file->string(), read_text_file(*template_file)});
  return from_sources(checkpoint, find_chat_templates(checkpoint));
}

ChatTemplate ChatTemplate::from_source(const Checkpoint& checkpoint, const TemplateSource& source) {
  return from_sources(checkpoint, {{"default", source}});
}

ChatTemplate ChatTemplate::from_sources(const Checkpoint& checkpoint, const TemplateSources& sources) {
  const std::string model = checkpoint.path().empty() ? "The model" : checkpoint.path().string();
  if (sources.empty()) {
    log_warning("{} has no chat template, so it gets a plain User:/Assistant: transcript. {}", model,
                template_remedy());
    return plain_transcript();
  }
  if (!sources.contains("default"))
    fail("{} has chat templates, but none named 'default'. {}", model, template_remedy());
  Parts parts{.source = std::string(without_byte_order_mark(sources.at("default").text)),
              .default_template = compile(sources.at("default")),
              .special_tokens = find_special_tokens(checkpoint)};
  if (sources.contains("tool_use")) parts.for_tools = compile(sources.at("tool_use"));
  parts.words = words_in(sources);
  return ChatTemplate(std::make_shared<const Parts>(std::move(parts)));
}

MarkedText ChatTemplate::render(std::span<const ChatMessage> messages, bool add_generation_prompt,
                                std::optional<std::time_t> now) const {
  return parts_->render(conversation_variables(messages, add_generation_prompt), now);
}

MarkedText ChatTemplate::render(const ChatInput& input) const {
  return parts_->render(conversation_variables(input), input.now);
}

const std::string& ChatTemplate::source() const { return parts_->source; }

const TemplateWords& ChatTemplate::words() const { return parts_->words; }

std::vector<std::string> ChatTemplate::stop_texts() const { return parts_->stop_texts; }

}  // namespace samovar
