// llama-server's preset files: INI, with a section for each model and [*] for all. A key is a flag of serve without its
// dashes, or the flag's environment variable.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags/model_flags.h"

namespace samovar::cli {

struct Preset {
  std::string name;
  std::string place;   // of its heading, for errors
  ModelSource source;  // empty if the name is that of a model from elsewhere
  std::optional<std::string> hub_file;
  std::vector<std::string> aliases;
  std::optional<bool> loads_at_start;
  std::optional<std::string> obstacle;  // a sentence on a flag that only llama-server has
  std::vector<Setting> settings;        // the other lines, the last first, since it goes before the earlier ones
};

struct PresetFile {
  // `serve` has the flags. Throws with the file and the line for what is malformed, or no flag. Values of flags are not
  // read yet. A flag of the whole server is left out with a warning.
  static PresetFile read(const std::filesystem::path& path, const Environment& serve);

  Preset for_all;
  std::vector<Preset> models;
};

}  // namespace samovar::cli
