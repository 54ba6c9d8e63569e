#include "cli/flags/prompt_flags.h"

#include "base/error.h"
#include "base/text_file.h"

namespace samovar::cli {

void PromptFlags::declare(Command& command, const std::string& what) {
  command.option("-p,--prompt", "TEXT", what, into_text(prompt));
  command.option("-f,--file", "FILE", "The same from a file", into_text(file));
  command.flag("-e,--escape", "Decode escapes such as \\n and \\t in -p (default)", escapes);
  command.flag("--no-escape", "Leave escapes in -p as they are", escapes, false);
}

std::optional<std::string> PromptFlags::text() const {
  if (prompt && file) fail("Both -p and -f give a text. Use one of them.");
  if (!file) return prompt && escapes ? unescape(*prompt) : prompt;
  std::string content = read_plain_text(*file);
  if (content.ends_with('\n')) content.pop_back();
  return content;
}

std::string PromptFlags::required_text() const {
  std::optional<std::string> given = text();
  if (!given) fail("There is no text to work on. Give one with -p TEXT or -f FILE.");
  return std::move(*given);
}

}  // namespace samovar::cli
