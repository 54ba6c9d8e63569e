// samovar chat: a conversation in the terminal.
#include "base/log.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "cli/commands/chat_session.h"
#include "cli/commands/commands.h"
#include "cli/flags/generation_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/picture_files.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/rank_flags.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/storage_flags.h"
#include "cli/flags/template_flags.h"
#include "cli/output.h"
#include "cli/terminal.h"

namespace samovar::cli {
namespace {

constexpr std::string_view kHelp =
    "Ctrl-C stops a reply. A \\ at the end of a line continues it. /clear starts afresh, and /exit or Ctrl-D leaves.\n";
constexpr std::string_view kPictureHelp = "/image FILE adds a picture to your next message.\n";
constexpr std::string_view kImageCommand = "/image";

struct ChatFlags {
  PromptFlags first_message;
  std::vector<std::string> images;  // for the first message
  ChatSession::Options session;
  ModelDefaults defaults;
  TemplateFlags templates;
  GenerationFlags generation;
  ModelFlags model;
  RankFlags ranks;
  StorageFlags storage;
};

// A person at a terminal can try again after an error. A script should fail.
void take_turn(ChatSession& session, const LocalModel& model, const Terminal& terminal, const std::string& message) {
  try {
    if (const std::optional<Reply> reply = session.send(message, terminal.is_interactive())) {
      if (reply->choices.front().finish.value().outcome.ending == Ending::context_full)
        log_warning("The reply stops here because the context is full.");
      terminal.show_hint(fmt::format("\x1b[2m{}\x1b[0m\n\n", describe_speed(reply->usage())));
    }
  } catch (const Error& error) {
    if (!terminal.is_interactive() || model.has_broken_down()) throw;
    log_line(LogLevel::error, error.what());
  }
  if (const ToolCall* call = session.open_call())
    terminal.show_hint(fmt::format("Type the result of {}.\n", call->name));
}

// A file that is dropped on a terminal arrives in quotation marks, or with backslashes before its spaces.
std::string file_named(std::string_view typed) {
  if (std::error_code ignored; std::filesystem::exists(typed, ignored)) return std::string(typed);
  if (typed.size() > 2 && contains("'\"", typed.substr(0, 1)) && typed.back() == typed.front())
    return std::string(typed.substr(1, typed.size() - 2));
  std::string name;
  for (size_t i = 0; i < typed.size(); ++i) name += typed[i] == '\\' && i + 1 < typed.size() ? typed[++i] : typed[i];
  const char* const home = std::getenv("HOME");
  return name.starts_with("~/") && home != nullptr ? home + name.substr(1) : name;
}

void attach_picture(ChatSession& session, const Terminal& terminal, std::string_view typed) {
  try {
    if (typed.empty()) fail("Name a file, as in /image photo.jpg.");
    session.attach(file_named(typed));
    terminal.show_hint("The picture goes with your next message.\n");
  } catch (const Error& error) {
    if (!terminal.is_interactive()) throw;
    log_line(LogLevel::error, error.what());
  }
}

// A command is a slash and one lower-case word. A path, or a sentence that begins with a slash, is a message.
bool is_command(std::string_view text) {
  return text.starts_with('/') && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

void chat(const ChatFlags& flags) {
  const ModelFlags model_flags = flags.ranks.join(flags.model);
  const std::optional<std::string> first_message = flags.first_message.text();
  LocalModel model(
      model_flags, flags.storage.options(),
      {.template_of = [&](const Model& opened) { return flags.templates.template_for(opened.checkpoint()); },
       .defaults_of = [&](const Model& opened) { return flags.generation.applied_to(flags.defaults, opened); }});
  ChatSession session(model, flags.generation, flags.session);
  for (const std::string& file : flags.images) session.attach(file);
  session.check(first_message.value_or("Hi"));
  model.start();

  Terminal terminal;
  const std::string help = fmt::format("{}{}", kHelp, model.model().vision() != nullptr ? kPictureHelp : "");
  terminal.show_hint(help);
  if (first_message) take_turn(session, model, terminal, *first_message);
  while (const std::optional<std::string> message = terminal.read_message()) {
    const std::string_view text = trimmed(*message);
    if (text == "/exit" || text == "/quit") return;
    if (text == "/clear") {
      session.clear();
    } else if (text == "/help" || text == "/?") {
      terminal.show_hint(help);
    } else if (text.substr(0, text.find(' ')) == kImageCommand) {
      attach_picture(session, terminal, trimmed(text.substr(kImageCommand.size())));
    } else if (is_command(text)) {
      log_warning("{} is no command, and was not sent. There are /clear, /exit, /help and /image.", text);
    } else if (!text.empty()) {
      take_turn(session, model, terminal, *message);
    }
  }
  terminal.show_hint("\n");
}

}  // namespace

void add_chat(Command& parent) {
  Command command = parent.subcommand("chat", "Talk with a model");
  ChatFlags& flags = command.runs(chat);
  flags.first_message.declare(command, "Your first message");
  command.option("-sys,--system-prompt", "TEXT", "A system prompt", into_text(flags.session.system_prompt));
  command.option("--tools-file", "FILE",
                 "Tools that the model may call, as a JSON list in OpenAI's form; you type their results",
                 [&](const std::string& path) { flags.session.tools = parse_json(read_text_file(path), path); });
  flags.templates.declare(command);
  declare_reasoning(command, flags.defaults);
  declare_output_format(command, flags.defaults);
  flags.generation.declare(command);
  flags.model.declare(command);
  flags.model.declare_speculation(command);
  declare_images(command, flags.images, flags.model.options.vision);
  flags.ranks.declare(command);
  flags.storage.declare(command);
}

}  // namespace samovar::cli
