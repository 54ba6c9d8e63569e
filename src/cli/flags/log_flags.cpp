#include "cli/flags/log_flags.h"

#include <algorithm>
#include <array>

#include "base/log_targets.h"
#include "cli/flags/storage_flags.h"

namespace samovar::cli {

void LogFlags::declare(Command& command) {
  command.section("Log");
  command.option("-lv,--verbosity,--log-verbosity", "N", "1: errors, 2: warnings too, 3: the usual lines, 4: as -v",
                 [this](const std::string& value) {
                   constexpr std::array kLevels{LogLevel::error, LogLevel::warning, LogLevel::info, LogLevel::debug};
                   level_ = kLevels.at(std::clamp<int64_t>(read_integer(value, -1), 1, kLevels.size()) - 1);
                 });
  command.flag("--log-disable", "The same as -lv 1", [this] { level_ = LogLevel::error; });
  command.alternatives("--verbosity,--log-disable");
  command.option("--log-file", "FILE", "Append the log to this file too", into_path(file_));
  command.flag("--log-timestamps", "Begin each line with the time", has_timestamps_);
  command.flag("--no-log-timestamps", "Log without the time (default)", has_timestamps_, false);
}

void LogFlags::apply() const {
  if (level_) set_log_level(*level_);
  if (file_) add_log_file(*file_);
  if (has_timestamps_) add_log_timestamps();
}

}  // namespace samovar::cli
