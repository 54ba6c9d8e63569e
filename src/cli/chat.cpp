// samovar chat: a conversation in the terminal. Each turn renders the whole conversation; the cache makes that cheap.
#include "base/log.h"
#include "cli/commands.h"
#include "cli/generation_flags.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/prompt_flags.h"
#include "cli/reply.h"
#include "cli/terminal.h"
#include "text/chat/chat_template.h"

namespace samovar::cli {
namespace {

constexpr std::string_view kHelp =
    "Ctrl-C stops a reply. A \\ at the end of a line continues it. /clear starts afresh, and /exit or Ctrl-D leaves.\n";

struct ChatFlags {
  PromptFlags first_message;
  std::optional<std::string> system_prompt;
  std::optional<std::filesystem::path> template_file;
  GenerationFlags generation;
  ModelFlags model;
};

class Conversation {
 public:
  Conversation(const ChatFlags& flags, const Model& model)
      : flags_(flags), model_(model), template_(ChatTemplate::load(model.checkpoint(), flags.template_file)) {
    if (flags.system_prompt) messages_.push_back({"system", *flags.system_prompt});
    opening_size_ = messages_.size();
  }

  void clear() { messages_.resize(opening_size_); }

  // Throws if the conversation cannot take the message.
  void check(const std::string& message) const {
    std::vector<ChatMessage> messages = messages_;
    messages.push_back({"user", message});
    request_for(messages);
  }

  // If this throws, the conversation stays as it was. A reply that was stopped counts as far as it got.
  Outcome answer(Engine& engine, const std::string& message) {
    std::vector<ChatMessage> messages = messages_;
    messages.push_back({"user", message});
    const Reply reply = generate_reply(
        model_, engine, request_for(messages),
        {.stop_texts = template_.stop_texts(), .trim_start = true, .show = print, .cancelled = Terminal::interrupted});
    print("\n");
    messages.push_back({"assistant", reply.text});
    messages_ = std::move(messages);
    return reply.outcome;
  }

 private:
  // With --context-shift, drops the oldest turns from `messages` until they fit.
  Request request_for(std::vector<ChatMessage>& messages) const {
    std::vector<TokenId> tokens = model_.tokenizer().encode_chat(template_.render(messages));
    while (tokens.size() > model_.context() && messages.size() > opening_size_ + 1) {
      if (!flags_.generation.shifts_context()) {
        fail(
            "The conversation would have {} tokens, but the context holds {}. Type /clear, or start with a larger -c "
            "or "
            "with --context-shift.",
            tokens.size(), model_.context());
      }
      log_info("The context is full; the oldest turn was dropped.");
      messages.erase(messages.begin() + opening_size_, messages.begin() + opening_size_ + 2);
      tokens = model_.tokenizer().encode_chat(template_.render(messages));
    }
    Request request = flags_.generation.make_request(model_, std::move(tokens));
    model_.check(request);
    return request;
  }

  const ChatFlags& flags_;
  const Model& model_;
  ChatTemplate template_;
  std::vector<ChatMessage> messages_;
  size_t opening_size_;
};

// A person at a terminal can try again after an error. A script should fail.
void take_turn(Conversation& conversation, Engine& engine, const Terminal& terminal, const std::string& message) {
  try {
    const Outcome outcome = conversation.answer(engine, message);
    if (outcome.ending == Ending::context_full) log_warning("The reply stops here because the context is full.");
    if (terminal.is_interactive()) print(fmt::format("\x1b[2m{}\x1b[0m\n\n", describe_speed(outcome)));
  } catch (const Error& error) {
    if (!terminal.is_interactive() || !engine.is_idle()) throw;
    log_line(LogLevel::error, error.what());
  }
}

void chat(const ChatFlags& flags) {
  const std::optional<std::string> first_message = flags.first_message.text();
  const Model model = flags.model.open();
  Conversation conversation(flags, model);
  conversation.check(first_message.value_or("Hi"));
  Engine engine = model.start();

  Terminal terminal;
  if (terminal.is_interactive()) print(kHelp);
  if (first_message) take_turn(conversation, engine, terminal, *first_message);
  while (const std::optional<std::string> message = terminal.read_message()) {
    if (message == "/exit" || message == "/quit") return;
    if (message == "/clear") {
      conversation.clear();
    } else if (message == "/help") {
      print(kHelp);
    } else if (message->find_first_not_of(" \t\n") != std::string::npos) {
      take_turn(conversation, engine, terminal, *message);
    }
  }
  if (terminal.is_interactive()) print("\n");
}

}  // namespace

void add_chat(Command& parent) {
  Command command = parent.subcommand("chat", "Talk with a model");
  ChatFlags& flags = command.runs(chat);
  flags.first_message.declare(command, "Your first message");
  command.option("-sys,--system-prompt", "TEXT", "A system prompt", into_text(flags.system_prompt));
  command.option("--chat-template-file", "FILE", "A Jinja template in place of the model's",
                 into_text(flags.template_file));
  flags.generation.declare(command);
  flags.model.declare(command);
}

}  // namespace samovar::cli
