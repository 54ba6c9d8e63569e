// Configures the log's destinations and format. Call these at start-up, before other threads log.
#pragma once

#include <filesystem>

namespace samovar {

// Also appends each line to this file. Throws if the file cannot be opened.
void add_log_file(const std::filesystem::path& path);

// Begins each line with the local time.
void add_log_timestamps();

}  // namespace samovar
