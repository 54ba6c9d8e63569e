#include "cli/flags/template_flags.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "text/chat/named_templates.h"

namespace samovar::cli {

void TemplateFlags::declare(Command& command) {
  command.option(
      "--chat-template", "NAME", "A built-in template, such as chatml or llama3, or Jinja text",
      [this](const std::string& value) {
        const std::optional<std::string> named = template_named(value);
        if (!named && !contains(value, "{")) {
          fail("There is no built-in template '{}'. Give a file with --chat-template-file, or choose among {}.", value,
               fmt::join(template_names(), ", "));
        }
        source_ = {"--chat-template", named.value_or(value)};
      });
  command.option("--chat-template-file", "FILE", "A Jinja template in place of the model's",
                 [this](const std::string& value) {
                   source_ = {value, read_text_file(value)};
                 });
  command.alternatives("--chat-template,--chat-template-file");
}

ChatTemplate TemplateFlags::template_for(const Checkpoint& checkpoint) const {
  return source_ ? ChatTemplate::from_source(checkpoint, *source_) : ChatTemplate::load(checkpoint);
}

}  // namespace samovar::cli
