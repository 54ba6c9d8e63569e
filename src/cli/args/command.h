// Declaring commands and their flags. CLI11 does the parsing, and stays out of this header for its size.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "cli/args/environment.h"
#include "cli/args/values.h"

namespace CLI {
class App;
}

namespace samovar::cli {

struct CommandOutline;

class Command {
 public:
  Command(const std::string& name, const std::string& help, const std::string& version);

  Command subcommand(const std::string& name, const std::string& help);

  // `names` is a list such as "-ctk,--cache-type-k"; users may write _ for a - within them. A flag that is given again
  // is read again.
  void option(const std::string& names, const std::string& value_name, const std::string& help, const Reader& read);
  void flag(const std::string& names, const std::string& help, bool& target, bool value = true);
  void flag(const std::string& names, const std::string& help, const std::function<void()>& given);
  // If it is given, `action` runs in place of the command.
  void flag_instead(const std::string& names, const std::string& help, const std::function<void()>& action);
  void option_or_switch(const std::string& names, const std::string& help,
                        const Reader& read);  // bare, its value is "on"
  // A flag that stands for settings of others. All other ways of giving those go first.
  void shorthand(const std::string& names, const std::string& help, std::vector<Setting> settings);
  // Flags that set the same thing. If one is given, no weaker source, such as a variable, gives another.
  void rivals(const std::string& names);
  // Flags that another program has and this one lacks. The error for them ends with the remedy.
  void lacks(const std::string& names, const std::string& remedy);
  // For what depends on several flags. It runs when all have been read, before the command's action.
  void after_reading(std::function<void()> step);
  void argument(const std::string& name, const std::string& help, std::string& target);

  // A variable such as PREFIX_CTX_SIZE then stands in for --ctx-size, unless the flag is given. `irregular` maps other
  // variables to flags. A variable with the prefix and no flag is refused.
  void reads_environment(std::string prefix, std::map<std::string, std::string> irregular);

  // Later flags are listed under this heading, or not at all if it is empty.
  void section(std::string heading) { section_ = std::move(heading); }

  // Makes the flags' targets, which last as long as the command, and names the function that gets them.
  template <class Flags>
  Flags& runs(void (*action)(const Flags&)) {
    const auto flags = std::make_shared<Flags>();
    set_action([flags, action] { action(*flags); });
    return *flags;
  }

  // Reads the arguments, and runs the chosen command or prints the help that they ask for. With
  // `--describe-for man|bash|zsh|fish`, which is for the build and not in the help, it prints that file.
  // `settings` stand in for flags that the arguments do not give.
  void run(std::span<char* const> arguments, std::span<const Setting> settings = {});

  std::span<char* const> arguments() const;  // once it runs
  const Environment& environment() const;

 private:
  struct Shared;
  Command(std::shared_ptr<Shared> shared, CLI::App* app, CommandOutline* outline);
  void add_to_outline(const std::string& names, const std::string& value_name, const std::string& help);
  void set_action(std::function<void()> action);

  std::shared_ptr<Shared> shared_;
  CLI::App* app_;
  CommandOutline* outline_;
  std::string section_ = "Options";
};

}  // namespace samovar::cli
