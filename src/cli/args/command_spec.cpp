#include "cli/args/command_spec.h"

#include <algorithm>

#include "base/strings.h"
#include "cli/args/values.h"

namespace samovar::cli {

bool FlagSpec::takes_path() const {
  return value_name == "FILE" || value_name == "PATH" || value_name == "DIR" || value_name == "FOLDER";
}

std::vector<std::string> FlagSpec::choices() const {
  if (!contains(value_name, "|")) return {};
  std::string list = value_is_optional() ? value_name.substr(1, value_name.size() - 2) : value_name;
  std::ranges::replace(list, '|', ',');
  return split_list(list);
}

std::vector<const CommandSpec*> CommandSpec::all() const {
  std::vector<const CommandSpec*> commands{this};
  for (const CommandSpec& subcommand : subcommands) {
    const std::vector<const CommandSpec*> more = subcommand.all();
    commands.insert(commands.end(), more.begin(), more.end());
  }
  return commands;
}

}  // namespace samovar::cli
