// Declares commands and their flags, and parses a command line in llama.cpp's style. CLI11 does the parsing; it is kept
// out of this header because it is slow to compile.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "cli/args/flag_table.h"
#include "cli/args/values.h"

namespace CLI {
class App;
}

namespace samovar::cli {

struct CommandSpec;

// A handle to one command or subcommand. Copies share their state, so a subcommand's handle need not be kept.
class Command {
 public:
  Command(const std::string& name, const std::string& help, const std::string& version);

  Command subcommand(const std::string& name, const std::string& help);

  // An option takes a value, and a flag takes none. `names` is a list such as "-ctk,--cache-type-k"; users may write _
  // for a - within a name. If an option is repeated, `read` gets each value in turn.
  void option(const std::string& names, const std::string& value_name, const std::string& help, const Reader& read);
  void flag(const std::string& names, const std::string& help, bool& target, bool value = true);
  void flag(const std::string& names, const std::string& help, const std::function<void()>& given);
  // A flag such as --list-devices: if it is given, `action` runs in place of the command.
  void action_flag(const std::string& names, const std::string& help, const std::function<void()>& action);
  // An option whose value may be left out, and is then "on".
  void option_or_switch(const std::string& names, const std::string& help, const Reader& read);
  // A flag that implies settings of other flags. Those settings have the lowest priority of all sources.
  void shorthand(const std::string& names, const std::string& help, std::vector<Setting> settings);
  // Groups flags that set the same thing, such as -m and -hf. Once a source has given one of them, sources of lower
  // priority cannot give another. flag_table.h lists the sources.
  void alternatives(const std::string& names);
  // Flags that llama.cpp has and samovar does not. Giving one is an error, which ends with `remedy`.
  void unsupported(const std::string& names, const std::string& remedy);
  // Adds a step that needs the values of several flags. It runs after all sources are read, before the action.
  void after_parse(std::function<void()> step);
  void argument(const std::string& name, const std::string& help, std::string& target);

  // Lets an environment variable such as PREFIX_CTX_SIZE supply --ctx-size if the flag is not given.
  // `irregular_variables` maps variables that do not follow this pattern to their flags. A variable that has the prefix
  // but matches no flag is an error.
  void reads_environment(std::string prefix, std::map<std::string, std::string> irregular_variables);

  // The help lists flags that are declared after this call under `heading`. An empty heading hides them.
  void section(std::string heading) { section_ = std::move(heading); }

  // Sets the command's action, and creates the struct that the action receives. Returns that struct, so that flags can
  // be bound to its members. It lives as long as the command.
  template <class Flags>
  Flags& runs(void (*action)(const Flags&)) {
    const auto flags = std::make_shared<Flags>();
    set_action([flags, action] { action(*flags); });
    return *flags;
  }

  // Parses the arguments, and runs the chosen command or prints the help. `settings` supply flags that the arguments do
  // not give. The build uses the hidden `--describe-for man|bash|zsh|fish` to print the manual page or a completion
  // script.
  void run(std::span<char* const> arguments, std::span<const Setting> settings = {});

  std::span<char* const> arguments() const;  // valid once run() has been called
  const FlagTable& flag_table() const;

 private:
  struct Shared;
  Command(std::shared_ptr<Shared> shared, CLI::App* app, CommandSpec* spec);
  void add_to_spec(const std::string& names, const std::string& value_name, const std::string& help);
  void set_action(std::function<void()> action);

  std::shared_ptr<Shared> shared_;
  CLI::App* app_;
  CommandSpec* spec_;
  std::string section_ = "Options";
};

}  // namespace samovar::cli
