// The flags of the disk cache and the audit log.
#pragma once

#include <filesystem>
#include <string>

#include "cli/args/command.h"
#include "runtime/storage.h"

namespace samovar::cli {

// Refuses an empty path, so that an unset shell variable cannot silently turn off a safeguard such as the audit log.
template <class Target>
Reader into_path(Target& target) {
  return [&target](const std::string& value) {
    if (value.empty()) throw Expected("a path");
    target = value;
  };
}

class StorageFlags {
 public:
  void declare(Command& command);
  void declare_paths(Command& command);  // only the paths, for commands that run no model

  bool names_cache() const { return options_.has_cache(); }

  // `other_folder` is used if no flag names one. Throws if a flag needs a cache, and there is none.
  StorageOptions options(const std::filesystem::path& other_folder = {}) const;

 private:
  StorageOptions options_;
};

}  // namespace samovar::cli
