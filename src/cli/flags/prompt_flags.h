// The flags that give a command its text.
#pragma once

#include <optional>
#include <string>

#include "cli/args/command.h"

namespace samovar::cli {

struct PromptFlags {
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  bool escapes = true;

  void declare(Command& command, const std::string& what);

  // Returns nullopt if neither flag was given. A file's line ends become "\n", and its last one is dropped, as in
  // llama.cpp.
  std::optional<std::string> text() const;
  std::string required_text() const;
};

}  // namespace samovar::cli
