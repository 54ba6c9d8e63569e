#include "cli/args/command.h"

#include <CLI/CLI.hpp>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "cli/args/completions.h"
#include "cli/args/manual_page.h"
#include "cli/output.h"

namespace samovar::cli {

namespace {

std::string with_dash(const std::string& word) { return fmt::format("-{}", word); }

// Whether the command line may hold a secret. Errors end up in logs, so they must then not quote a stray word.
bool may_hold_keys(std::span<char* const> arguments) {
  return std::ranges::any_of(arguments, [](std::string_view word) {
    return word.starts_with('-') && (contains(word, "key") || contains(word, "token") || word == "-hft");
  });
}

// As in llama.cpp, --min_p is --min-p.
std::string with_dashes_for_underscores(std::string word) {
  if (word.starts_with("--")) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
  return word;
}

std::string description_for(const std::string& format, const CommandSpec& program, const std::string& version) {
  if (format == "man") return manual_page(program, version);
  if (format == "bash") return bash_completions(program);
  if (format == "zsh") return zsh_completions(program);
  if (format != "fish") fail("--describe-for takes man, bash, zsh or fish, not '{}'.", format);
  return fish_completions(program);
}

}  // namespace

struct Command::Shared {
  CLI::App root;
  CommandSpec spec;
  std::string version;
  std::span<char* const> arguments;
  std::map<const CLI::App*, std::function<void()>> actions;
  std::function<void()> replacement;  // set by an action_flag(); runs in place of the chosen action
  std::map<const CLI::App*, FlagTable> flag_tables;
  std::map<const CLI::App*, std::vector<std::function<void()>>> after_parse_steps;
  std::set<std::string> take_values;        // names of options
  std::set<std::string> may_lack_values;    // names of options whose value is optional
  std::set<std::string> single_dash_words;  // long names with one dash, such as "-ctk"

  // CLI11 allows only one letter after a single dash, so llama.cpp's "-ctk" is declared to it as "--ctk".
  std::string names_for_parser(const std::string& names) {
    std::vector<std::string> list = CLI::detail::split(names, ',');
    for (std::string& name : list) {
      if (name.size() <= 2 || name[1] == '-') continue;
      single_dash_words.insert(name);
      name = with_dash(name);
    }
    return CLI::detail::join(list);
  }

  // Undoes names_for_parser() in the help and in errors, and keeps the help's columns aligned.
  std::string text_for_users(std::string text) const {
    for (const std::string& word : single_dash_words) {
      for (size_t at = 0; (at = text.find(with_dash(word), at)) != std::string::npos; at += word.size()) {
        const auto next = static_cast<unsigned char>(text[at + 1 + word.size()]);
        if (std::isalnum(next) != 0 || next == '-') continue;
        if (std::string_view(text).substr(0, at).ends_with(word + ",")) continue;  // a flag has both, as -fit,--fit
        text.erase(at, 1);
        if (const size_t gap = text.find("  ", at); gap < text.find('\n', at)) text.insert(gap, " ");
      }
    }
    return text;
  }
};

Command::Command(const std::string& name, const std::string& help, const std::string& version)
    : shared_(std::make_shared<Shared>()), app_(&shared_->root), spec_(&shared_->spec) {
  app_->name(name)->description(help)->require_subcommand(0, 1)->allow_extras();
  app_->set_version_flag("--version", name + " " + version, "Print the version and exit");
  app_->get_formatter()->column_width(38);
  shared_->version = version;
  *spec_ = {name, help};
  add_to_spec("-h,--help", "", app_->get_help_ptr()->get_description());
  add_to_spec("--version", "", app_->get_version_ptr()->get_description());
}

Command::Command(std::shared_ptr<Shared> shared, CLI::App* app, CommandSpec* spec)
    : shared_(std::move(shared)), app_(app), spec_(spec) {
  add_to_spec("-h,--help", "", app_->get_help_ptr()->get_description());
}

void Command::add_to_spec(const std::string& names, const std::string& value_name, const std::string& help) {
  if (!section_.empty()) spec_->flags.push_back({split_list(names), value_name, help, section_});
}

Command Command::subcommand(const std::string& name, const std::string& help) {
  spec_->subcommands.push_back({spec_->path + " " + name, help});
  return {shared_, app_->add_subcommand(name, help), &spec_->subcommands.back()};
}

void Command::option(const std::string& names, const std::string& value_name, const std::string& help,
                     const Reader& read) {
  add_to_spec(names, value_name, help);
  const std::vector<std::string> list = CLI::detail::split(names, ',');
  shared_->take_values.insert(list.begin(), list.end());
  const auto read_all = [name = list.front(), read](const CLI::results_t& values) {
    for (const std::string& value : values) read_value(name, value, read);
    return true;
  };
  const CLI::Option* option = app_->add_option(shared_->names_for_parser(names), read_all, help)
                                  ->type_name(value_name)
                                  ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
                                  ->group(section_);
  for (const std::string& name : list)
    shared_->flag_tables[app_].flags[name] = {[option] { return option->count() > 0; }, read, true, list, section_};
}

void Command::option_or_switch(const std::string& names, const std::string& help, const Reader& read) {
  for (const std::string& name : split_list(names)) shared_->may_lack_values.insert(name);
  option(names, "[on|off]", help, read);
}

void Command::flag(const std::string& names, const std::string& help, const std::function<void()>& given) {
  add_to_spec(names, "", help);
  const CLI::Option* option =
      app_->add_flag_callback(shared_->names_for_parser(names), given, help)->trigger_on_parse()->group(section_);
  for (const std::string& name : split_list(names)) {
    shared_->flag_tables[app_].flags[name] = {[option] { return option->count() > 0; },
                                              [given](const std::string&) { given(); }, false, split_list(names),
                                              section_};
  }
}

void Command::flag(const std::string& names, const std::string& help, bool& target, bool value) {
  flag(names, help, [&target, value] { target = value; });
}

void Command::action_flag(const std::string& names, const std::string& help, const std::function<void()>& action) {
  flag(names, help, [shared = shared_.get(), action] { shared->replacement = action; });
}

void Command::shorthand(const std::string& names, const std::string& help, std::vector<Setting> settings) {
  for (Setting& setting : settings) setting.place = names;
  flag(names, help, [&implied = shared_->flag_tables[app_].implied, settings = std::move(settings)] {
    implied.insert(implied.end(), settings.begin(), settings.end());
  });
}

void Command::alternatives(const std::string& names) {
  shared_->flag_tables[app_].alternatives.push_back(split_list(names));
}

void Command::unsupported(const std::string& names, const std::string& remedy) {
  for (const std::string& name : split_list(names)) shared_->flag_tables[app_].remedies[name] = remedy;
}

void Command::after_parse(std::function<void()> step) { shared_->after_parse_steps[app_].push_back(std::move(step)); }

void Command::reads_environment(std::string prefix, std::map<std::string, std::string> irregular_variables) {
  shared_->flag_tables[app_].prefix = std::move(prefix);
  shared_->flag_tables[app_].irregular_variables = std::move(irregular_variables);
}

void Command::argument(const std::string& name, const std::string& help, std::string& target) {
  spec_->arguments.push_back({name, help});
  const auto read = [&target](const CLI::results_t& values) {
    target = values.front();
    return true;
  };
  app_->add_option(name, read, help)->required();
}

void Command::set_action(std::function<void()> action) { shared_->actions[app_] = std::move(action); }

std::span<char* const> Command::arguments() const { return shared_->arguments; }

const FlagTable& Command::flag_table() const { return shared_->flag_tables[app_]; }

void Command::run(std::span<char* const> arguments, std::span<const Setting> settings) {
  shared_->arguments = arguments;
  if (arguments.size() == 2 && std::string_view(arguments[0]) == "--describe-for")
    return print(description_for(arguments[1], *spec_, shared_->version));
  std::vector<std::string> words;
  bool is_value = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string word = is_value ? arguments[i] : with_dashes_for_underscores(arguments[i]);
    // CLI11 would take the word after "--prompt=" as its value, so pass the empty value explicitly.
    if (const std::string name = word.substr(0, word.size() - 1);
        !is_value && word.ends_with('=') && shared_->take_values.contains(name) && name.starts_with("--")) {
      words.insert(words.end(), {name, ""});
      continue;
    }
    // A word with one dash and several letters is always one flag, so an unknown "-ngld" is not read as "-n gld".
    const bool is_single_dash_word = !is_value && word.size() > 2 && word[0] == '-' &&
                                     std::isalpha(static_cast<unsigned char>(word[2])) != 0 && word[1] != '-';
    if (is_single_dash_word) shared_->single_dash_words.insert(word);
    words.push_back(is_single_dash_word ? with_dash(word) : word);
    is_value = !is_value && shared_->take_values.contains(word);
    if (is_value && shared_->may_lack_values.contains(word) &&
        (i + 1 == arguments.size() || *arguments[i + 1] == '-')) {
      words.emplace_back("on");
      is_value = false;
    }
  }
  std::ranges::reverse(words);  // CLI11 takes them from the back

  std::optional<std::string> problem;
  try {
    app_->parse(words);
  } catch (const CLI::CallForHelp&) {
    return print(shared_->text_for_users(app_->help()));
  } catch (const CLI::CallForVersion& version) {
    return print(std::string(version.what()) + "\n");
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  const CLI::App* chosen = app_;
  std::string path = chosen->get_name();
  while (!chosen->get_subcommands().empty()) {
    chosen = chosen->get_subcommands().front();
    path += " " + chosen->get_name();
  }
  if (const auto extras = app_->remaining(true); !extras.empty()) {
    const std::string& word = extras.front();
    const bool is_flag = word.starts_with('-');
    const std::string name = shared_->text_for_users(is_flag ? word.substr(0, word.find('=')) : word);
    if (const auto& remedies = shared_->flag_tables[chosen].remedies; remedies.contains(name))
      fail("'{}' has no '{}'. {}", path, name, remedies.at(name));
    problem = !is_flag && may_hold_keys(arguments)
                  ? fmt::format("'{}' got a word that belongs to no flag. Put commas between keys", path)
                  : fmt::format("'{}' has no '{}'", path, name);
  }
  if (problem) fail("{}. See '{} --help'.", shared_->text_for_users(*problem), path);
  if (shared_->replacement) return shared_->replacement();
  if (!shared_->actions.contains(chosen)) return print(shared_->text_for_users(app_->help()));
  shared_->flag_tables[chosen].apply(settings);
  for (const auto& step : shared_->after_parse_steps[chosen]) step();
  shared_->actions.at(chosen)();
}

}  // namespace samovar::cli
