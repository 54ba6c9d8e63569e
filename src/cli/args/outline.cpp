#include "cli/args/outline.h"

#include <algorithm>

#include "base/strings.h"
#include "cli/args/values.h"

namespace samovar::cli {

bool FlagOutline::takes_path() const {
  return value_name == "FILE" || value_name == "PATH" || value_name == "DIR" || value_name == "FOLDER";
}

std::vector<std::string> FlagOutline::choices() const {
  if (!contains(value_name, "|")) return {};
  std::string list = value_is_optional() ? value_name.substr(1, value_name.size() - 2) : value_name;
  std::ranges::replace(list, '|', ',');
  return split_list(list);
}

std::vector<const CommandOutline*> CommandOutline::all() const {
  std::vector<const CommandOutline*> commands{this};
  for (const CommandOutline& subcommand : subcommands) {
    const std::vector<const CommandOutline*> more = subcommand.all();
    commands.insert(commands.end(), more.begin(), more.end());
  }
  return commands;
}

}  // namespace samovar::cli
