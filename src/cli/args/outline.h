// The commands and flags that the program has declared, as data. The manual page and the shells' completions are
// written from it when the program is built, so they cannot drift from the help.
#pragma once

#include <list>
#include <string>
#include <vector>

namespace samovar::cli {

struct FlagOutline {
  std::vector<std::string> names;
  std::string value_name;  // empty for a switch
  std::string help;
  std::string section;

  bool takes_value() const { return !value_name.empty(); }
  bool value_is_optional() const { return value_name.starts_with('['); }
  bool takes_path() const;
  std::vector<std::string> choices() const;  // of a value such as "on|off"
};

struct ArgumentOutline {
  std::string name;
  std::string help;
};

struct CommandOutline {
  std::string path;  // as in "samovar eval kl"
  std::string help;
  std::vector<FlagOutline> flags;
  std::vector<ArgumentOutline> arguments;
  std::list<CommandOutline> subcommands;

  std::string name() const { return path.substr(path.rfind(' ') + 1); }

  // This and all below it, each before its own subcommands.
  std::vector<const CommandOutline*> all() const;
};

}  // namespace samovar::cli
