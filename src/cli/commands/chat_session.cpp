#include "cli/commands/chat_session.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "api/dialects.h"
#include "base/log.h"
#include "base/overloaded.h"
#include "cli/flags/picture_files.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "text/chat/template_input.h"

namespace samovar::cli {
namespace {

// Shows one reply. Each section of reasoning or text, and each tool call, starts on a new line.
class ReplyPrinter {
 public:
  void show(const ReplyPiece& piece) {
    std::visit(Overloaded{[this](const ReasoningPiece& more) { show_reasoning(more.text); },
                          [this](const TextPiece& more) { show_text(more.text); },
                          [this](const ToolCall& call) { show_call(call); }},
               piece);
  }

  // An empty reply is an empty line, so that a script can count the replies.
  void finish() {
    end_section();
    if (!has_output_) print("\n");
  }

 private:
  enum class Section { none, reasoning, text };

  void show_reasoning(std::string_view text) {
    if (section_ != Section::reasoning) end_section();
    section_ = Section::reasoning;
    std::fputs((isatty(STDERR_FILENO) != 0 ? fmt::format("\x1b[2m{}\x1b[0m", text) : std::string(text)).c_str(),
               stderr);
  }

  void show_text(std::string_view text) {
    if (section_ != Section::text) text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
    if (text.empty()) return;
    if (section_ != Section::text) end_section();
    section_ = Section::text;
    has_output_ = true;
    print(text);
  }

  void show_call(const ToolCall& call) {
    end_section();
    has_output_ = true;
    print(write_json({{"name", call.name}, {"arguments", arguments_of(call)}}) + "\n");
  }

  void end_section() {
    if (section_ == Section::reasoning) std::fputs("\n", stderr);
    if (section_ == Section::text) print("\n");
    section_ = Section::none;
  }

  Section section_ = Section::none;
  bool has_output_ = false;
};

// Parses the tools with the server's own parser. That needs a whole request, so it gets a dummy message, which is
// removed afterwards.
GenerationRequest request_with_tools(const ServedModel& served, const Json& tools) {
  const Json body{{"messages", Json::array({{{"role", "user"}, {"content", ""}}})}, {"tools", tools}};
  ParsedRequest parsed = parse_request(parse_chat_completion, Fields(body, ""), served);
  for (const auto& [header, names] : parsed.notices.headers()) log_warning("--tools-file: {}: {}", header, names);
  std::get<Chat>(parsed.request.input).conversation.messages.clear();
  return std::move(parsed.request);
}

// Returns the first tool call that has no result yet, or null. Results follow their calls in order.
const ToolCall* first_open_call(const std::vector<Message>& messages) {
  const auto is_result = [](const Message& message) { return message.role == Role::tool; };
  const auto caller = std::find_if_not(messages.rbegin(), messages.rend(), is_result);
  const auto results = static_cast<size_t>(caller - messages.rbegin());
  return caller != messages.rend() && results < caller->calls.size() ? &caller->calls[results] : nullptr;
}

}  // namespace

ChatSession::ChatSession(LocalModel& model, const GenerationFlags& generation, const Options& options) : model_(model) {
  const ServedModel& served = model.served();
  if (options.tools) {
    base_request_ = request_with_tools(served, *options.tools);
  } else {
    base_request_ = served.new_request();
    base_request_.input = served.new_chat();
  }
  Chat& chat = std::get<Chat>(base_request_.input);
  if (options.system_prompt) chat.conversation.messages.push_back({Role::system, *options.system_prompt});
  if (base_request_.params.shift_keep_tokens) {
    const std::vector<TokenId> before_first_message = served.opening_of(chat);
    base_request_.params.shift_keep_tokens = generation.tokens_to_keep(model.model(), before_first_message, true);
  }
  // Also with -n -2, which never shifts within a reply.
  if (generation.has_context_shift()) {
    const size_t context = model.model().context();
    base_request_.history_limit = context - std::min(base_request_.params.max_tokens, context / 4);
  }
  clear();
}

void ChatSession::clear() {
  messages_ = std::get<Chat>(base_request_.input).conversation.messages;
  pictures_ = {};
  attached_ = {};
}

void ChatSession::attach(const std::string& file) {
  if (model_.model().vision() == nullptr) fail("{}", model_.model().why_no_vision());
  attached_.add(Content::of_picture(add_picture_file(file, pictures_)));
}

const ToolCall* ChatSession::open_call() const { return first_open_call(messages_); }

GenerationRequest ChatSession::request_with(const std::string& text) const {
  GenerationRequest request = base_request_;
  Conversation& conversation = std::get<Chat>(request.input).conversation;
  conversation.messages = messages_;
  conversation.pictures = pictures_;
  Content content = attached_;
  content.add(text);
  const ToolCall* call = open_call();
  conversation.messages.push_back(call != nullptr ? Message{.role = Role::tool, .content = content, .call_id = call->id}
                                                  : Message{Role::user, content});
  return request;
}

void ChatSession::check(const std::string& text) const { model_.check(request_with(text)); }

std::optional<Reply> ChatSession::send(const std::string& text, bool is_interactive) {
  // A conversation keeps the date of its first message: a new date in the template would cost the whole cache.
  const bool is_first_message = messages_.empty() || instructs(messages_.back());
  if (is_first_message) std::get<Chat>(base_request_.input).conversation.now = std::time(nullptr);
  GenerationRequest request = request_with(text);
  attached_ = {};
  std::vector<Message>& messages = std::get<Chat>(request.input).conversation.messages;
  if (first_open_call(messages) != nullptr) {
    messages_ = std::move(messages);
    return std::nullopt;
  }

  request.pre_encodes = is_interactive;  // while the user reads and types
  ReplyPrinter printer;
  try {
    Reply reply = model_.generate(
        request, [&](const ReplyPiece& piece) { printer.show(piece); }, Terminal::interrupted);
    printer.finish();
    messages.push_back(reply.choices.front().message);
    messages_ = std::move(messages);
    return reply;
  } catch (const PromptTooLong& error) {
    if (is_first_message || base_request_.history_limit) throw;
    fail(
        "The conversation would have {} tokens, but the context holds {}. Type /clear, or start with "
        "{}--context-shift.",
        error.sizes.prompt, error.sizes.context, model_.model().context_is_at_limit() ? "" : "a larger -c or ");
  }
}

}  // namespace samovar::cli
