#include "cli/args/completions.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.h"

namespace samovar::cli {
namespace {

std::string backslash_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '\\' || special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string quoted_for_zsh(std::string_view text) { return fmt::format("\"{}\"", backslash_escaped(text, "\"$`")); }
std::string quoted_for_fish(std::string_view text) { return fmt::format("'{}'", backslash_escaped(text, "'")); }

// A flag without a help text, such as an ignored one, is described by its section's heading.
const std::string& hint_of(const FlagSpec& flag) { return flag.help.empty() ? flag.section : flag.help; }

std::string quoted_paths(const CommandSpec& program, std::string_view separator) {
  std::string paths;
  for (const CommandSpec* command : program.all()) append_with_separator(paths, separator, "'" + command->path + "'");
  return paths;
}

std::string bash_case(const CommandSpec& command) {
  std::string values;
  std::string flags;
  for (const FlagSpec& flag : command.flags) {
    append_with_separator(flags, " ", fmt::format("{}", fmt::join(flag.names, " ")));
    if (!flag.takes_value()) continue;
    const std::string action =
        flag.takes_path() ? "compopt -o default" : fmt::format("words='{}'", fmt::join(flag.choices(), " "));
    values += fmt::format("        {}) {}{} ;;\n", fmt::join(flag.names, " | "),
                          flag.value_is_optional() ? "[[ $word == -* ]] && words=$flags || " : "", action);
  }
  std::string subcommands;
  for (const CommandSpec& subcommand : command.subcommands) append_with_separator(subcommands, " ", subcommand.name());
  return fmt::format(
      R"(    '{}')
      flags='{}'
      case $previous in
{}        *) {} ;;
      esac
      ;;
)",
      command.path, flags, values,
      subcommands.empty() ? "words=$flags" : "[[ $word == -* ]] && words=$flags || words='" + subcommands + "'");
}

std::string zsh_function_name(const CommandSpec& command) {
  std::string name = "_" + command.path;
  std::ranges::replace(name, ' ', '_');
  return name;
}

std::string zsh_value(const FlagSpec& flag) {
  if (!flag.takes_value()) return "";
  const std::vector<std::string> choices = flag.choices();
  const std::string action = choices.empty() ? " " : fmt::format("({})", fmt::join(choices, " "));
  return fmt::format("{}{}:{}", flag.value_is_optional() ? "::" : ":", backslash_escaped(flag.value_name, ":"),
                     flag.takes_path() ? "_files" : action);
}

std::string zsh_function(const CommandSpec& command) {
  std::string text = zsh_function_name(command) + "() {\n  local context state state_descr line\n";
  text += "  local -A opt_args\n  _arguments";
  const auto add = [&text](const std::string& specification) { text += " \\\n    " + quoted_for_zsh(specification); };
  for (const FlagSpec& flag : command.flags) {
    for (const std::string& name : flag.names)
      add(fmt::format("*{}[{}]{}", name, backslash_escaped(hint_of(flag), "[]"), zsh_value(flag)));
  }
  for (const ArgumentSpec& argument : command.arguments) add(":" + backslash_escaped(argument.help, ":") + ": ");
  if (command.subcommands.empty()) return text + "\n}\n\n";

  add("1: :->command");
  add("*:: :->rest");
  text += " && return\n  local -a commands=(\n";
  for (const CommandSpec& subcommand : command.subcommands)
    text += fmt::format("    {}\n", quoted_for_zsh(subcommand.name() + ":" + subcommand.help));
  return text + fmt::format(R"(  )
  case $state in
    command) _describe command commands ;;
    rest) (( $+functions[{0}_$line[1]] )) && {0}_$line[1] ;;
  esac
}}

)",
                            zsh_function_name(command));
}

std::string fish_flag(const FlagSpec& flag) {
  std::string text;
  for (const std::string& name : flag.names) {
    text += name.starts_with("--") ? " -l " + name.substr(2) : (name.size() == 2 ? " -s " : " -o ") + name.substr(1);
  }
  if (flag.takes_value() && !flag.value_is_optional()) text += flag.takes_path() ? " -r -F" : " -x";
  if (const auto choices = flag.choices(); !choices.empty()) text += fmt::format(" -a '{}'", fmt::join(choices, " "));
  return text + " -d " + quoted_for_fish(hint_of(flag));
}

}  // namespace

std::string bash_completions(const CommandSpec& program) {
  std::string cases;
  for (const CommandSpec* command : program.all()) cases += bash_case(*command);
  return fmt::format(R"(# bash's completions for {0}.
_{0}() {{
  local word=$2 previous=$3 command={0} flags words i
  # bash makes three words of --flag=value.
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  for ((i = 1; i < COMP_CWORD; i++)); do
    case "$command ${{COMP_WORDS[i]}}" in
      {1}) command+=" ${{COMP_WORDS[i]}}" ;;
      *) break ;;
    esac
  done
  case $command in
{2}  esac
  COMPREPLY=($(compgen -W "${{words-}}" -- "$word"))
}}
complete -F _{0} {0}
)",
                     program.path, quoted_paths(program, " | "), cases);
}

// zsh autoloads this file as the body of the program's completion function. The script redefines that function, and
// then calls it.
std::string zsh_completions(const CommandSpec& program) {
  std::string text = fmt::format("#compdef {}\n\n", program.path);
  for (const CommandSpec* command : program.all()) text += zsh_function(*command);
  return text + zsh_function_name(program) + " \"$@\"\n";
}

std::string fish_completions(const CommandSpec& program) {
  std::string text = fmt::format(R"(# fish's completions for {0}.
function __{0}_is_at
    set -l path {0}
    for word in (commandline -opc)[2..]
        contains -- "$path $word" {1}; or break
        set path "$path $word"
    end
    test "$path" = "$argv"
end

complete -c {0} -f
)",
                                 program.path, quoted_paths(program, " "));
  for (const CommandSpec* command : program.all()) {
    const std::string start = fmt::format("complete -c {0} -n '__{0}_is_at {1}'", program.path, command->path);
    for (const CommandSpec& subcommand : command->subcommands)
      text += fmt::format("{} -a {} -d {}\n", start, subcommand.name(), quoted_for_fish(subcommand.help));
    for (const FlagSpec& flag : command->flags) text += start + fish_flag(flag) + "\n";
  }
  return text;
}

}  // namespace samovar::cli
