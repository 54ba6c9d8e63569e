// samovar chat: a conversation in the terminal. Each turn renders the whole conversation; the cache makes that cheap.
#include <algorithm>
#include <ctime>
#include <future>

#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/flags/generation_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/rank_flags.h"
#include "cli/flags/storage_flags.h"
#include "cli/flags/template_flags.h"
#include "cli/output.h"
#include "cli/reply.h"
#include "cli/terminal.h"

namespace samovar::cli {
namespace {

constexpr std::string_view kHelp =
    "Ctrl-C stops a reply. A \\ at the end of a line continues it. /clear starts afresh, and /exit or Ctrl-D leaves.\n";

struct ChatFlags {
  PromptFlags first_message;
  std::optional<std::string> system_prompt;
  TemplateFlags templates;
  GenerationFlags generation;
  ModelFlags model;
  RankFlags ranks;
  StorageFlags storage;
};

class Conversation {
 public:
  Conversation(const ChatFlags& flags, const Model& model)
      : flags_(flags), model_(model), template_(flags.templates.template_for(model.checkpoint())) {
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
  Outcome answer(Replier& replier, const std::string& message) {
    if (messages_.size() == opening_size_) began_ = std::time(nullptr);
    std::vector<ChatMessage> messages = messages_;
    messages.push_back({"user", message});
    const Reply reply = replier.generate(
        request_for(messages),
        {.stop_texts = template_.stop_texts(), .trim_start = true, .show = print, .cancelled = Terminal::interrupted});
    print("\n");
    messages.push_back({"assistant", reply.text});
    messages_ = std::move(messages);
    return reply.outcome;
  }

 private:
  std::vector<TokenId> encode(const std::vector<ChatMessage>& messages) const {
    return model_.tokenizer().encode_chat(template_.render(messages, true, began_));
  }

  // The tokens before the first message's text, found as those that do not change with it.
  size_t opening_length(std::span<const TokenId> tokens) const {
    std::vector<ChatMessage> other(messages_.begin(), messages_.begin() + opening_size_);
    other.push_back({"user", ""});
    return common_length(tokens, encode(other));
  }

  // The tokens that the next turn's prompt will begin with too.
  size_t lasting_length(std::span<const TokenId> tokens, std::vector<ChatMessage> messages) const {
    messages.insert(messages.end(), {{"assistant", "."}, {"user", "."}});
    return common_length(tokens, encode(messages));
  }

  // Drops the oldest turns when a reply would have too little room. Half of the context is freed at once, because all
  // that follows a dropped turn must be evaluated again.
  void make_room(std::vector<ChatMessage>& messages) const {
    const size_t context = model_.context();
    if (encode(messages).size() + std::min(flags_.generation.max_tokens(), context / 4) <= context) return;
    size_t dropped = 0;
    for (; messages.size() > opening_size_ + 1 && encode(messages).size() > context / 2; ++dropped) {
      messages.erase(messages.begin() + opening_size_, messages.begin() + opening_size_ + 2);
    }
    if (dropped > 0) log_info("The context is nearly full; {} of the oldest turns were dropped.", dropped);
  }

  Request request_for(std::vector<ChatMessage>& messages) const {
    const bool shifts = flags_.generation.shifts_context();
    if (shifts) make_room(messages);
    std::vector<TokenId> tokens = encode(messages);
    if (tokens.size() > model_.context() && messages.size() > opening_size_ + 1) {
      fail(
          "The conversation would have {} tokens, but the context holds {}. Type /clear, or start with "
          "{}--context-shift.",
          tokens.size(), model_.context(), model_.context_is_at_limit() ? "" : "a larger -c or ");
    }
    const size_t opening = shifts ? opening_length(tokens) : 0;
    Request request = flags_.generation.make_request(model_, std::move(tokens), opening);
    if (model_.memory().shape.needs_snapshots()) {
      request.boundaries = {opening_length(request.prompt), lasting_length(request.prompt, messages)};
    }
    model_.check(request);
    return request;
  }

  const ChatFlags& flags_;
  const Model& model_;
  ChatTemplate template_;
  std::vector<ChatMessage> messages_;
  size_t opening_size_;
  std::time_t began_ = std::time(nullptr);  // the template's date: a new one would cost the whole cache
};

// A person at a terminal can try again after an error. A script should fail.
void take_turn(Conversation& conversation, Replier& replier, const Terminal& terminal, const std::string& message) {
  try {
    const Outcome outcome = conversation.answer(replier, message);
    if (outcome.ending == Ending::context_full) log_warning("The reply stops here because the context is full.");
    terminal.remark(fmt::format("\x1b[2m{}\x1b[0m\n\n", describe_speed(outcome)));
  } catch (const Error& error) {
    if (!terminal.is_interactive() || !replier.engine().is_idle()) throw;
    log_line(LogLevel::error, error.what());
  }
}

// A person may be away for hours, while the last reply goes to disk and other programs want the memory.
std::optional<std::string> await_message(Terminal& terminal, Engine& engine) {
  std::future<void> watch;
  std::promise<void> waiting;  // ends first, and so ends the watch
  watch = std::async(std::launch::async, [&engine, done = waiting.get_future()] {
    while (done.wait_for(engine.next_rest(std::chrono::seconds(1))) == std::future_status::timeout) engine.tend();
  });
  return terminal.read_message();
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

// A slash and one word. A path, or a sentence that begins with a slash, is a message.
bool is_command(std::string_view text) {
  return text.starts_with('/') && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

void chat(const ChatFlags& flags) {
  const ModelFlags model_flags = flags.ranks.join(flags.model);
  const std::optional<std::string> first_message = flags.first_message.text();
  Storage storage(flags.storage.options());
  const Model model = model_flags.open_for_one_text(flags.storage.options());
  Conversation conversation(flags, model);
  conversation.check(first_message.value_or("Hi"));
  Replier replier(model, flags.model.source.name(), storage);

  Terminal terminal;
  terminal.remark(kHelp);
  if (first_message) take_turn(conversation, replier, terminal, *first_message);
  while (const std::optional<std::string> message = await_message(terminal, replier.engine())) {
    const std::string_view text = trimmed(*message);
    if (text == "/exit" || text == "/quit") return;
    if (text == "/clear") {
      conversation.clear();
    } else if (text == "/help" || text == "/?") {
      terminal.remark(kHelp);
    } else if (is_command(text)) {
      log_warning("{} is no command, and was not sent. There are /clear, /exit and /help.", text);
    } else if (!text.empty()) {
      take_turn(conversation, replier, terminal, *message);
    }
  }
  terminal.remark("\n");
}

}  // namespace

void add_chat(Command& parent) {
  Command command = parent.subcommand("chat", "Talk with a model");
  ChatFlags& flags = command.runs(chat);
  flags.first_message.declare(command, "Your first message");
  command.option("-sys,--system-prompt", "TEXT", "A system prompt", into_text(flags.system_prompt));
  flags.templates.declare(command);
  flags.generation.declare(command);
  flags.model.declare(command);
  flags.model.declare_speculation(command);
  flags.ranks.declare(command);
  flags.storage.declare(command);
}

}  // namespace samovar::cli
