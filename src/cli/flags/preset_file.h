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
  ModelSource source;  // empty if the section configures a model that -m, -hf or a folder supplies
  std::optional<std::string> hub_file;
  std::vector<std::string> aliases;
  std::optional<bool> loads_at_start;
  std::optional<std::string> unsupported_flag_error;  // set if it uses a flag that only llama-server has
  // The remaining lines in reverse order, because a later line overrides an earlier one.
  std::vector<Setting> settings;
};

struct PresetFile {
  // `serve` is the flag table of `samovar serve`. Throws, with the file and the line, for a malformed line or an
  // unknown key. The values of flags are parsed later. A flag for the whole server is left out with a warning.
  static PresetFile read(const std::filesystem::path& path, const FlagTable& serve);

  Preset for_all;  // the section [*]
  std::vector<Preset> models;
};

}  // namespace samovar::cli
