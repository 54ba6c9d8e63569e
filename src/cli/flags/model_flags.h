// The flags that say which model to use, and how to run it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/args/command.h"
#include "hub/hub.h"
#include "runtime/storage.h"

namespace samovar::cli {

// Parses the value of -t. 0 and -1 mean the number of physical cores that may be used.
size_t read_thread_count(std::string_view value);

void declare_ignore_unknown(Command& command, bool& ignores);

struct ModelSource {
  std::string path;
  std::string hub_name;

  void declare(Command& command);

  bool operator==(const ModelSource&) const = default;
  std::string name() const;

  // Returns the model's path. If it must be downloaded, `check` sees its headers first, and may refuse it by throwing.
  std::filesystem::path locate(const ModelCheck& check) const;

  // `vision`, with the projector that was downloaded with the model at `located`, unless it is off or names one. For a
  // model from the hub, this downloads what is missing.
  VisionOptions with_projector(VisionOptions vision, const std::filesystem::path& located) const;
};

struct ModelFlags {
  ModelSource source;
  ModelOptions options;
  bool verbose = false;

  // For `bench`: if set, -t, -ngl, -ctk and -ctv take lists, and repeating one of them extends its list.
  bool takes_lists = false;
  std::vector<size_t> thread_counts;
  std::vector<std::optional<size_t>> gpu_layers;
  std::vector<CacheType> key_types;
  std::vector<CacheType> value_types;

  void declare(Command& command);
  void declare_options(Command& command);  // everything but -m and -hf
  void declare_speculation(Command& command);
  void declare_pooling(Command& command);  // without it, a model that cannot generate is refused

  // The options for each combination of the lists' values.
  std::vector<ModelOptions> combinations() const;

  std::filesystem::path locate(const ModelOptions& chosen) const;
  Model open(const ModelOptions& chosen) const { return {locate(chosen), chosen}; }
};

// Throws unless samovar can run the model, and it fits with these options.
void require_runnable(const Checkpoint& checkpoint, const ModelOptions& options);

// Wraps require_runnable() as the check that a download makes before it fetches weights.
ModelCheck runnable_with(ModelOptions options);

}  // namespace samovar::cli
