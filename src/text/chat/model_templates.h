// Finds a model's chat templates and the special tokens that they mention, in GGUF metadata or a Hugging Face folder.
#pragma once

#include <map>
#include <string>

#include "formats/checkpoint.h"

namespace samovar {

struct TemplateSource {
  std::string origin;  // names the template in errors
  std::string text;
};

// By name. A model's only template is "default", and the one for conversations with tools is "tool_use".
using TemplateSources = std::map<std::string, TemplateSource>;

TemplateSources find_chat_templates(const Checkpoint& checkpoint);

// Maps "bos_token", "eos_token" and so on to their texts. Tokens that the model lacks are left out.
std::map<std::string, std::string> find_special_tokens(const Checkpoint& checkpoint);

}  // namespace samovar
