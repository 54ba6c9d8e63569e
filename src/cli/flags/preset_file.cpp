#include "cli/flags/preset_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "base/log.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "cli/flags/model_list_flags.h"
#include "cli/flags/storage_flags.h"
#include "engine/sampling/sampling_options.h"

namespace samovar::cli {
namespace {

constexpr std::string_view kAllModels = "*";
constexpr std::string_view kUnheadedSection = "default";  // llama-server's name for the lines above the first heading

struct IniSection {
  std::string name;
  std::string place;
  std::vector<Setting> lines;
};

bool begins_with_sampler(std::string_view list) {
  try {
    samplers_from_names(std::array{std::string(trimmed(list.substr(0, list.find_first_of(";,#"))))});
    return true;
  } catch (const Error&) {
    return false;
  }
}

// As in llama-server, ; and # begin a comment anywhere. Between quotation marks, as in JSON, they are text, and so is
// the ; between two samplers. Gives the size if there is no comment.
size_t start_of_comment(std::string_view value, bool lists_samplers = false) {
  bool is_quoted = false;
  for (size_t at = 0; at < value.size(); ++at) {
    const char letter = value[at];
    if (is_quoted && letter == '\\') {
      ++at;
    } else if (letter == '"') {
      is_quoted = !is_quoted && value.find('"', at + 1) != std::string_view::npos;
    } else if (!is_quoted && (letter == ';' || letter == '#')) {
      if (!lists_samplers || letter == '#' || !begins_with_sampler(value.substr(at + 1))) return at;
    }
  }
  return value.size();
}

// People copy a value from a command line with the shell's quotation marks.
std::string_view without_quotes(std::string_view value) {
  const bool is_quoted =
      (value.starts_with('"') || value.starts_with('\'')) && value.find(value.front(), 1) == value.size() - 1;
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

// Text that was pasted from a web page may have no-break spaces.
std::string with_plain_spaces(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string plain;
  while (!text.empty()) {
    const bool is_no_break = text.starts_with(kNoBreakSpace);
    plain += is_no_break ? ' ' : text.front();
    text.remove_prefix(is_no_break ? kNoBreakSpace.size() : 1);
  }
  return plain;
}

std::string read_heading(std::string_view line, const std::string& place) {
  const size_t end = line.find(']');
  const std::string_view name = trimmed(line.substr(1, end - 1));
  if (end == std::string_view::npos || name.empty() || start_of_comment(trimmed(line.substr(end + 1))) > 0)
    fail("{}: A heading must be [NAME] or [*], alone on its line.", place);
  return std::string(name);
}

// The line may hold an API key, so the error does not quote it.
Setting read_ini_line(std::string_view line, const std::string& place) {
  const size_t sign = line.find('=');
  std::string_view key = trimmed(line.substr(0, sign));
  key.remove_prefix(std::min(key.find_first_not_of('-'), key.size()));
  const auto is_key_character = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (sign == std::string_view::npos || key.empty() || !std::ranges::all_of(key, is_key_character))
    fail("{}: A line must be 'key = value', as in 'ctx-size = 8192' or 'jinja = true', or a comment after ;.", place);
  const std::string_view rest = trimmed(line.substr(sign + 1));
  const size_t end = start_of_comment(rest, lower_cased(std::string(key)).ends_with("samplers"));
  const std::string_view value = trimmed(rest.substr(0, end));
  if (end < rest.size() && value.size() == end) {
    log_warning("{}: {} begins a comment. If it belongs to the value of {}, put that in double quotation marks.", place,
                rest[end], key);
  }
  return {std::string(key), std::string(without_quotes(value)), place};
}

std::vector<IniSection> read_ini(const std::filesystem::path& path) {
  std::vector<IniSection> sections;
  std::map<std::string, size_t> indices;
  size_t current = 0;
  const auto begin_section = [&](const std::string& name, const std::string& place) {
    const auto [found, is_new] = indices.emplace(name, sections.size());
    current = found->second;
    if (is_new) sections.emplace_back();
    if (!is_new) log_warning("{}: [{}] comes a second time, and replaces the first.", place, name);
    sections[current] = {name, place};
  };
  std::istringstream lines(with_plain_spaces(read_plain_text(path)));
  size_t number = 0;
  for (std::string text; std::getline(lines, text);) {
    const std::string place = fmt::format("{}, line {}", path.string(), ++number);
    const std::string_view line = trimmed(text);
    if (line.empty() || line.starts_with(';') || line.starts_with('#')) continue;
    if (line.starts_with('[')) {
      begin_section(read_heading(line, place), place);
    } else if (Setting setting = read_ini_line(line, place); setting.key != "version") {
      if (sections.empty()) begin_section(std::string(kUnheadedSection), place);
      sections[current].lines.push_back(std::move(setting));
    }
  }
  return sections;
}

bool has_name(const FlagTable::Flag& flag, std::string_view name) { return std::ranges::count(flag.names, name) > 0; }

bool is_for_whole_server(const FlagTable::Flag& flag) {
  constexpr std::array kSections{"Network and access", "Limits", "Log", "Disk cache and audit log",
                                 "Several machines (under mpirun)"};
  constexpr std::array kFlags{"--models-dir",         "--models-preset", "--models-max", "--models-autoload",
                              "--no-models-autoload", "--default-model", "--memory",     "--verbose"};
  return std::ranges::count(kSections, flag.section) > 0 ||
         std::ranges::any_of(kFlags, [&](const char* name) { return has_name(flag, name); });
}

// Returns the reader for a flag that identifies the section's model, by its source or an alias. Empty for other flags.
Reader identity_reader(const FlagTable::Flag& flag, Preset& preset) {
  if (has_name(flag, "--model")) return into_path(preset.source.path);
  if (has_name(flag, "--hf-file")) return into_path(preset.hub_file);
  if (has_name(flag, "--alias")) return into_names(preset.aliases);
  if (!has_name(flag, "--hf-repo")) return {};
  return [&preset](const std::string& value) { preset.source.hub_name = plain_model_name(value); };
}

// An unsupported flag, such as an adapter in a file written for llama-server, rules out only its own
// model. An unknown key is an error.
void note_unsupported_flag(Preset& preset, const Setting& line, const FlagTable& serve) {
  const auto remedy = serve.remedies.find(serve.name_for(line.key));
  if (remedy == serve.remedies.end()) fail("'{:.60}' is no flag of serve. See 'samovar serve --help'.", line.key);
  preset.unsupported_flag_error = fmt::format("There is no {} here. {}", line.key, remedy->second);
  if (preset.name == kAllModels) fail("{}", *preset.unsupported_flag_error);
}

void add_to_preset(Preset& preset, const Setting& line, const FlagTable& serve) {
  if (line.key == "load-on-startup") {
    return read_value(line.key, line.value,
                      [&](const std::string& word) { preset.loads_at_start = read_switch(word); });
  }
  if (line.key == "stop-timeout")
    return log_info("{}: stop-timeout has no effect, since a model's requests always finish first.", line.place);
  const FlagTable::Flag* const flag = serve.find(line);
  if (flag == nullptr) return note_unsupported_flag(preset, line, serve);
  if (is_for_whole_server(*flag)) {
    return log_warning("{}: {} is for the whole server, and has no effect in a preset. Give it on the command line.",
                       line.place, line.key);
  }
  if (const Reader read = identity_reader(*flag, preset)) {
    if (preset.name == kAllModels) fail("{} is for one model. Move it from [*] to that model's section.", line.key);
    return read_value(line.key, line.value, read);
  }
  preset.settings.push_back(line);
}

Preset preset_of(const IniSection& section, const FlagTable& serve) {
  Preset preset{section.name, section.place};
  for (const Setting& line : section.lines) {
    try {
      add_to_preset(preset, line, serve);
    } catch (const Error& error) {
      fail("{}: {}", line.place, error.what());
    }
  }
  if (!preset.source.path.empty() && !preset.source.hub_name.empty())
    fail("{}: [{}] has both model and hf-repo. Keep one.", section.place, section.name);
  if (preset.hub_file && preset.source.hub_name.empty())
    fail("{}: [{}] has an hf-file, so it needs an hf-repo.", section.place, section.name);
  if (preset.hub_file) preset.source.hub_name = with_hub_file(preset.source.hub_name, *preset.hub_file);
  std::ranges::reverse(preset.settings);
  return preset;
}

}  // namespace

PresetFile PresetFile::read(const std::filesystem::path& path, const FlagTable& serve) {
  PresetFile file;
  for (const IniSection& section : read_ini(path)) {
    Preset& preset = section.name == kAllModels ? file.for_all : file.models.emplace_back();
    preset = preset_of(section, serve);
  }
  return file;
}

}  // namespace samovar::cli
