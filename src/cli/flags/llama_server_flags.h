// Compatibility with llama-server's command lines and environment variables. Every llama-server flag that no other file
// declares is here: as a shorthand, as an ignored flag, or as an unsupported one with a remedy.
#pragma once

#include <set>
#include <string>

#include "cli/args/command.h"
#include "cli/flags/generation_flags.h"

namespace samovar::cli {

class LlamaServerFlags {
 public:
  // Also makes the command read LLAMA_ARG_ variables. After parsing, some of these flags adjust `model` and
  // `generation`.
  void declare(Command& command, ModelOptions& model, GenerationFlags& generation);

  // Logs one line that names the ignored flags that were given, and a warning for each whose effect a user may miss.
  void report() const;

 private:
  void declare_ignored(Command& command);
  void adjust(ModelOptions& model, GenerationFlags& generation);

  std::set<std::string> ignored_;
  std::set<std::string> warnings_;
  std::optional<size_t> context_per_slot_;
};

}  // namespace samovar::cli
