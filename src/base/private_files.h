// Files and folders that only their owner may read, and the XDG folders in which samovar keeps its own.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_io.h"

namespace samovar {

// Up to `most` bytes from the start of the file, or nullopt if it does not exist.
std::optional<std::string> read_file_start(const std::filesystem::path& path, size_t most);

// Writes the file atomically, with mode 0600. A killed process may leave a file behind whose name is_temporary().
void write_private_file(const std::filesystem::path& path, std::string_view bytes, const WriteOptions& options = {});
void write_private_file(const std::filesystem::path& path, const std::function<void(const OpenFile&)>& write,
                        const WriteOptions& options = {});

std::filesystem::path temporary_name_beside(const std::filesystem::path& path);
bool is_temporary(const std::filesystem::path& path);

// New folders get mode 0700, and existing ones keep their permissions. The second function also makes the parents.
void make_private_folder(const std::filesystem::path& path);
void make_private_folders(const std::filesystem::path& path);

// A folder's entries, in no particular order. On an error, returns those that were listed before it.
std::vector<std::filesystem::path> paths_in(const std::filesystem::path& folder);

// $XDG_CONFIG_HOME/samovar and $XDG_CACHE_HOME/samovar, by default under ~/.config and ~/.cache. They may not exist.
std::filesystem::path configuration_folder();
std::filesystem::path user_cache_folder();

}  // namespace samovar
