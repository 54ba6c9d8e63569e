// What lets llama-server's command lines and environment start `samovar serve`.
#pragma once

#include <set>
#include <string>

#include "cli/command.h"

namespace samovar::cli {

class LlamaServerFlags {
 public:
  // Also makes the command read LLAMA_ARG_ variables.
  void declare(Command& command);

  // One line for all the flags that were given and do nothing here.
  void report() const;

 private:
  std::set<std::string> given_;
};

}  // namespace samovar::cli
