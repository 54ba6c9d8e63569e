// The flags that say which models a server offers, and when it loads them.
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
  size_t most_loaded = PoolOptions().most_loaded;
  bool autoloads = true;
  std::optional<std::chrono::seconds> longest_idle;

  void declare(Command& command);

  bool name_one_model() const;
  std::vector<ModelSource> sources() const;  // with the hub's file
  ModelSource first_source() const { return given_sources.empty() ? ModelSource() : sources().front(); }
};

// That file of the repository, in place of any quant that `hub_name` has.
std::string with_hub_file(const std::string& hub_name, const std::string& file);

// Adds the names of a list such as "a, b" that `names` lacks.
Reader into_names(std::vector<std::string>& names);

}  // namespace samovar::cli
