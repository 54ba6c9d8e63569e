// llama-server's flags for the log.
#pragma once

#include <filesystem>
#include <optional>

#include "base/log.h"
#include "cli/args/command.h"

namespace samovar::cli {

class LogFlags {
 public:
  void declare(Command& command);
  void apply() const;  // once, before any thread starts

 private:
  std::optional<LogLevel> level_;
  std::optional<std::filesystem::path> file_;
  bool has_timestamps_ = false;
};

}  // namespace samovar::cli
