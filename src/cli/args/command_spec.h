// The declared commands and flags, as plain data. The manual page and the completion scripts are generated from it at
// build time, so they cannot drift from --help.
#pragma once

#include <list>
#include <string>
#include <vector>

namespace samovar::cli {

struct FlagSpec {
  std::vector<std::string> names;
  std::string value_name;  // empty for a switch
  std::string help;
  std::string section;

  bool takes_value() const { return !value_name.empty(); }
  bool value_is_optional() const { return value_name.starts_with('['); }
  bool takes_path() const;
  std::vector<std::string> choices() const;  // the alternatives of a value name such as "on|off", or none
};

struct ArgumentSpec {
  std::string name;
  std::string help;
};

struct CommandSpec {
  std::string path;  // as in "samovar eval kl"
  std::string help;
  std::vector<FlagSpec> flags;
  std::vector<ArgumentSpec> arguments;
  std::list<CommandSpec> subcommands;

  std::string name() const { return path.substr(path.rfind(' ') + 1); }

  // This command and all its descendants, in pre-order.
  std::vector<const CommandSpec*> all() const;
};

}  // namespace samovar::cli
