// Turns a conversation into the prompt that a model was trained on, by running the model's own Jinja template as
// transformers does. The prompt says which of its bytes came from the conversation.
#pragma once

#include <ctime>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "text/chat/model_templates.h"
#include "text/marked_text.h"

namespace samovar {

struct ChatMessage {
  std::string role;
  std::string content;
};

// A conversation in OpenAI's JSON. All of its text is marked as coming from messages, except the usual role names.
struct ChatInput {
  const nlohmann::ordered_json& messages;             // a list of objects
  const nlohmann::ordered_json* tools = nullptr;      // a list of JSON schemas, or its text
  const nlohmann::ordered_json* variables = nullptr;  // an object of further variables, such as enable_thinking
  bool add_generation_prompt = true;
  std::optional<std::time_t> now;  // what strftime_now sees, in place of the clock
};

// The identifiers and string literals in a template's source, without duplicates and in order of appearance.
struct TemplateWords {
  std::vector<std::string> variables;   // and other names that follow no dot, such as keywords
  std::vector<std::string> attributes;  // names that follow a dot
  std::vector<std::string> strings;
};

// Cheap to copy. Any number of threads may render at once.
class ChatTemplate {
 public:
  // Uses `template_file` if there is one, else the model's template, else a plain transcript, with a warning.
  static ChatTemplate load(const Checkpoint& checkpoint,
                           const std::optional<std::filesystem::path>& template_file = {});
  static ChatTemplate from_source(const Checkpoint& checkpoint, const TemplateSource& source);
  static ChatTemplate plain_transcript();

  // Both throw an Error if the template refuses the conversation, fails on it, or exceeds a limit.
  MarkedText render(std::span<const ChatMessage> messages, bool add_generation_prompt = true,
                    std::optional<std::time_t> now = {}) const;
  MarkedText render(const ChatInput& input) const;

  // The Jinja source of the default template.
  const std::string& source() const;

  // The words of both the default template and the one for tools.
  const TemplateWords& words() const;

  // Texts that end a reply. Only the plain transcript has any: a model's own template ends turns with tokens.
  std::vector<std::string> stop_texts() const;

 private:
  struct Parts;
  static ChatTemplate from_sources(const Checkpoint& checkpoint, const TemplateSources& sources);
  explicit ChatTemplate(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace samovar
