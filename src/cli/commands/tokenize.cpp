// samovar tokenize: shows a text's tokens.
#include <fmt/format.h>

#include <iostream>
#include <iterator>

#include "base/log.h"
#include "base/utf8.h"
#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/prompt_flags.h"
#include "cli/output.h"
#include "text/tokenizer/gguf_keys.h"
#include "text/tokenizer/pre_tokenizer_detection.h"

namespace samovar::cli {
namespace {

struct TokenizeFlags {
  PromptFlags prompt;
  ModelSource source;
  bool from_stdin = false;
  bool ids = false;
  bool no_bos = false;
  bool no_parse_special = false;
  bool ignores_unknown = false;
};

// A token may be part of a character. Such bytes, and control characters, are written as \xNN.
std::string readable(std::string_view piece) {
  std::string text;
  while (!piece.empty()) {
    const Utf8Character character = first_character(piece);
    const bool whole = character.state == Utf8Character::State::whole;
    text += whole ? escape_controls(piece.substr(0, character.size))
                  : fmt::format("\\x{:02x}", static_cast<uint8_t>(piece[0]));
    piece.remove_prefix(whole ? character.size : 1);
  }
  return text;
}

Tokenizer open_tokenizer(const TokenizeFlags& flags) {
  const auto load = [&](const Checkpoint& checkpoint) {
    const std::vector<std::string> unknown = unknown_tokenizer_keys(checkpoint.settings());
    if (!unknown.empty() && !flags.ignores_unknown) {
      fail("{} has the setting {:.100}, which may change its tokens. Pass over it with --ignore-unknown.",
           checkpoint.settings().source(), unknown.front());
    }
    if (const auto objection = default_pre_tokenizer_error(checkpoint.settings()); objection && !flags.ignores_unknown)
      fail("{} Get a newer conversion, or use the default anyway with --ignore-unknown.", *objection);
    return Tokenizer::load(checkpoint);
  };
  const std::filesystem::path path = flags.source.locate(load);
  std::error_code ignored;
  return is_directory(path, ignored) || path.extension() == ".json" ? Tokenizer::open(path)
                                                                    : load(Checkpoint::open(path));
}

void tokenize(const TokenizeFlags& flags) {
  if (flags.from_stdin && flags.prompt.text()) fail("Both --stdin and -p or -f give a text. Use one of them.");
  const Tokenizer tokenizer = open_tokenizer(flags);
  const std::string text =
      flags.from_stdin ? std::string(std::istreambuf_iterator<char>(std::cin), {}) : flags.prompt.required_text();
  const std::vector<TokenId> tokens =
      tokenizer.encode(text, {.add_special = !flags.no_bos, .parse_special = !flags.no_parse_special});

  std::vector<std::string> entries;
  entries.reserve(tokens.size());
  for (const TokenId token : tokens) {
    entries.push_back(flags.ids ? std::to_string(index_of(token))
                                : fmt::format("{:6} -> '{}'\n", index_of(token), readable(tokenizer.piece(token))));
  }
  print(flags.ids ? fmt::format("[{}]\n", fmt::join(entries, ", ")) : fmt::format("{}", fmt::join(entries, "")));
}

}  // namespace

void add_tokenize(Command& parent) {
  Command command = parent.subcommand("tokenize", "Show a text's tokens; needs only the model's vocabulary");
  TokenizeFlags& flags = command.runs(tokenize);
  flags.prompt.declare(command, "The text");
  command.flag("--stdin", "Take the text from standard input, byte for byte", flags.from_stdin);
  command.flag("--ids", "Print only the ids, as a JSON array", flags.ids);
  command.flag("--no-bos", "Add no token before or after the text", flags.no_bos);
  command.flag("--no-parse-special", "Read the names of control tokens as plain text", flags.no_parse_special);
  flags.source.declare(command);
  declare_ignore_unknown(command, flags.ignores_unknown);
}

}  // namespace samovar::cli
