// The flags that say which models a server has, and when it loads and unloads them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags/model_flags.h"
#include "runtime/pool/model_pool.h"

namespace samovar::cli {

struct ModelListFlags {
  std::vector<ModelSource> given_sources;
  std::optional<std::string> hub_file;
  std::optional<std::filesystem::path> folder;
  std::optional<std::filesystem::path> preset_file;
  std::vector<std::string> aliases;
  std::vector<std::string> tags;
  std::optional<std::string> default_name;
  size_t max_loaded = PoolOptions().max_loaded;
  bool autoloads = true;
  std::optional<std::chrono::seconds> sleep_after;

  void declare(Command& command);

  bool names_one_model() const;
  std::vector<ModelSource> sources() const;  // given_sources, with --hf-file applied
  ModelSource first_source() const { return given_sources.empty() ? ModelSource() : sources().front(); }
};

// Returns the hub name of that file in the repository, in place of any quant that `hub_name` has.
std::string with_hub_file(const std::string& hub_name, const std::string& file);

// Appends the names in a list such as "a, b" to `names`, without duplicates.
Reader into_names(std::vector<std::string>& names);

}  // namespace samovar::cli
