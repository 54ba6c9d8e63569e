// What lets llama-server's command lines and environment start `samovar serve`. Each of its flags that the other files
// do not declare is here: as a shorthand, as one without effect, or with the remedy for its lack.
#pragma once

#include <set>
#include <string>

#include "cli/args/command.h"
#include "cli/flags/generation_flags.h"

namespace samovar::cli {

class LlamaServerFlags {
 public:
  // Also makes the command read LLAMA_ARG_ variables. Some flags adjust what the others have chosen.
  void declare(Command& command, ModelOptions& model, GenerationFlags& generation);

  // One line for all the flags that were given and do nothing here, and a warning for each that a user may miss.
  void report() const;

 private:
  void declare_idle(Command& command);
  void adjust(ModelOptions& model, GenerationFlags& generation);

  std::set<std::string> idle_;
  std::set<std::string> warnings_;
  std::optional<size_t> context_of_a_slot_;
};

}  // namespace samovar::cli
