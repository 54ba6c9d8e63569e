#include "cli/args/manual_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/strings.h"

namespace samovar::cli {
namespace {

constexpr std::string_view kManualOpening = R"(.nh
.ad l
.SH NAME
samovar \- run open language models on your own hardware
.SH SYNOPSIS
.B samovar
.I command
.RI [ flags ]
.SH DESCRIPTION
samovar reads GGUF files and Hugging Face folders, and answers OpenAI's, Anthropic's and llama\-server's clients.
Flags that llama.cpp has keep its spelling and meaning.
Results go to standard output; logs, progress and errors to standard error.
)";

constexpr std::string_view kManualClosing = R"(.SH ENVIRONMENT
.TP
.BR HF_HOME ", " HF_TOKEN ", " HF_ENDPOINT ", " HF_HUB_OFFLINE
Where downloads are kept, the access token, a mirror of the hub, and 1 to forbid downloads.
.TP
.BR LLAMA_ARG_* ", " LLAMA_API_KEY
Stand in for flags of
.B serve
that are not given, as LLAMA_ARG_CTX_SIZE does for \-\-ctx\-size.
.TP
.B SAMOVAR_ISA
Forces a set of kernels, such as avx2 or portable.
.SH FILES
XDG_CONFIG_HOME stands in for \(ti/.config, and XDG_CACHE_HOME for \(ti/.cache.
.TP
.I \(ti/.cache/huggingface/hub
Downloaded models.
.TP
.I \(ti/.config/samovar/cache.key
The key of the disk cache, unless \-\-cache\-key\-file names another.
It is made on first use, and must lie outside the folder of \-\-cache\-dir.
.TP
.I \(ti/.cache/samovar/hashes
The SHA\-256 of models that have been read, so that none is read twice for it.
.TP
.I /etc/default/samovar
The flags of samovar.service, which the Debian package installs.
.SH EXIT STATUS
0 on success.
1 after an error, which is one line that names the cause and the remedy.
.SH EXAMPLES
.EX
samovar chat \-hf HuggingFaceTB/SmolLM2\-360M\-Instruct
samovar serve \-m model.gguf \-c 32768 \-\-cache\-dir \(ti/.cache/samovar/kv
samovar info \-m model.gguf \-c 32768 \-ctk q8_0 \-ctv q8_0
.EE
.SH SEE ALSO
The whole manual begins at share/doc/samovar/README.md, under the prefix at which samovar is installed.
)";

// Escapes text for roff, which would restyle dashes and quotes, and read a line that starts with a dot as a request.
std::string roff(std::string_view text) {
  static const std::map<char, std::string> kEscapes{{'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}, {'"', "\\(dq"}};
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) escaped += kEscapes.contains(letter) ? kEscapes.at(letter) : std::string(1, letter);
  return escaped;
}

std::string manual_entry(const FlagSpec& flag) {
  std::string names;
  for (const std::string& name : flag.names) append_with_separator(names, ", ", "\\fB" + roff(name) + "\\fR");
  if (flag.takes_value()) names += " \\fI" + roff(flag.value_name) + "\\fR";
  return flag.help.empty() ? names + "\n.br\n" : fmt::format(".TP\n{}\n{}\n", names, roff(flag.help));
}

// Headings with their entries, in the order of the help.
std::vector<std::pair<std::string, std::string>> manual_sections(const CommandSpec& command) {
  std::vector<std::pair<std::string, std::string>> sections;
  for (const FlagSpec& flag : command.flags) {
    if (flag.names.back() == "--help" && contains(command.path, " ")) continue;
    auto section = std::ranges::find_if(sections, [&](const auto& one) { return one.first == flag.section; });
    if (section == sections.end()) section = sections.emplace(section, flag.section, "");
    section->second += manual_entry(flag);
  }
  return sections;
}

std::string manual_introduction(const CommandSpec& command) {
  std::string heading = command.path;
  std::ranges::transform(heading, heading.begin(), [](unsigned char letter) { return std::toupper(letter); });
  std::string text = fmt::format(".SH {}\n{}.\n", roff(heading), roff(command.help));
  for (const ArgumentSpec& argument : command.arguments)
    text += fmt::format(".TP\n.I {}\n{}\n", roff(argument.name), roff(argument.help));
  return text;
}

}  // namespace

std::string manual_page(const CommandSpec& program, const std::string& version) {
  std::string text = fmt::format(".TH SAMOVAR 1 \"\" \"samovar {}\" \"User Commands\"\n{}", version, kManualOpening);
  // Maps a section's text to the first command that has it. The commands that run a model share most of their flags, so
  // later ones only refer back.
  std::map<std::string, std::string> first_command_with;
  for (const CommandSpec* command : program.all()) {
    text += command == &program ? ".SH COMMANDS\n" : manual_introduction(*command);
    for (const CommandSpec& subcommand : command->subcommands)
      text += fmt::format(".TP\n.B {}\n{}\n", roff(subcommand.name()), roff(subcommand.help));
    for (const auto& [heading, entries] : manual_sections(*command)) {
      const auto [first, is_new] = first_command_with.emplace(entries, command->path);
      text += fmt::format(".SS {}\n{}", roff(heading),
                          is_new ? entries : fmt::format("As for\n.BR \"{}\" .\n", roff(first->second)));
    }
  }
  return text + std::string(kManualClosing);
}

}  // namespace samovar::cli
