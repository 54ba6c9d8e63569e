// The flags that say which model to use, and how to run it.
#pragma once

#include <filesystem>
#include <string>

#include "cli/command.h"
#include "engine/model.h"
#include "hub/hub.h"

namespace samovar::cli {

struct ModelSource {
  std::string path;
  std::string hub_name;

  void declare(Command& command);

  // Downloads the model if need be, once `check` has passed its headers.
  std::filesystem::path locate(const ModelCheck& check) const;
};

struct ModelFlags {
  ModelSource source;
  ModelOptions options;
  bool verbose = false;

  void declare(Command& command);

  Model open(const ModelOptions& chosen) const;
  Model open() const { return open(options); }
};

// Throws unless samovar can run the model, and it fits with these options.
ModelCheck runnable_with(const ModelOptions& options);

}  // namespace samovar::cli
