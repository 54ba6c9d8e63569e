#include "api/chat_fields.h"

#include <ctime>
#include <map>

#include "base/strings.h"

namespace samovar {
namespace {

constexpr size_t kMaxTemplateVariables = 256;

void read_reasoning(const Fields& body, ReasoningOptions& reasoning, GenerationRequest& request) {
  if (const auto thinking = body.object("thinking")) {
    const std::string type = thinking->text("type").value_or("enabled");
    reasoning.enabled = type != "disabled" && type != "between_tools";
    reasoning.budget = thinking->integer("budget_tokens", -1).value_or(-1);
  }
  if (const auto enabled = body.flag("enable_thinking")) reasoning.enabled = enabled;
  for (const char* key : {"thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens"}) {
    if (const auto budget = body.integer(key, -1)) reasoning.budget = *budget;
  }
  read_effort(body, "reasoning_effort", reasoning);
  request.hides_reasoning = body.flag("include_reasoning") == false;
  if (const auto options = body.object("reasoning")) {
    if (const auto enabled = options->flag("enabled")) reasoning.enabled = enabled;
    if (const auto budget = options->integer("max_tokens", 0)) reasoning.budget = *budget;
    read_openai_reasoning(*options, reasoning);
    request.hides_reasoning |= options->flag("exclude").value_or(false);
  }
  request.budget_message = body.text("reasoning_budget_message").value_or(request.budget_message);
  const auto format = body.one_of("reasoning_format", {"none", "auto", "deepseek", "deepseek-legacy"});
  if (format) reasoning.is_inline = format == "none";
  reasoning.is_inline &= !request.hides_reasoning;
}

// llama-server also accepts, as `continue_final_message`, the name of the field to continue. That counts as true here,
// because the message itself shows which field is unfinished.
LastTurn read_last_turn(const Fields& body, const ServedModel& model) {
  const std::optional<bool> opens = body.flag("add_generation_prompt");
  const std::optional<bool> continues =
      body.holds_text("continue_final_message")
          ? std::optional(body.one_of("continue_final_message", {"content", "reasoning_content"}).has_value())
          : body.flag("continue_final_message");
  if (continues == true && opens == true)
    body.refuse("add_generation_prompt", "false or left out, since 'continue_final_message' is true");
  if (continues != true && opens == false) return LastTurn::closed;
  return continues.value_or(model.defaults().continues_assistant) ? LastTurn::continued : LastTurn::opened;
}

// Returns local noon of the request's `date`. Unlike midnight, noon is never skipped by daylight saving time.
std::optional<std::time_t> read_date(const Fields& body) {
  const std::optional<std::string> text = body.text("date");
  if (!text) return {};
  std::tm date{};
  const char* end = strptime(text->c_str(), "%Y-%m-%d", &date);
  const int day = date.tm_mday;
  date.tm_hour = 12;
  date.tm_isdst = -1;
  const std::time_t noon = std::mktime(&date);  // normalizes 30 February to March, which the check below catches
  if (end != text->c_str() + text->size() || text->find('-') != 4 || date.tm_mday != day)
    body.refuse("date", "a date, as in 2026-12-31");
  return noon;
}

}  // namespace

void read_effort(const Fields& parent, std::string_view key, ReasoningOptions& reasoning) {
  const auto effort = parent.one_of(key, {"none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"});
  if (!effort) return;
  // An effort switches reasoning on or off, unless an explicit field already has. If an earlier effort of "none"
  // switched it off, this effort overrides that.
  if (!reasoning.enabled || reasoning.effort == "none") reasoning.enabled = effort != "none";
  reasoning.effort = effort == "ultra" ? "max" : *effort;
}

void read_openai_reasoning(const Fields& options, ReasoningOptions& reasoning) {
  read_effort(options, "effort", reasoning);
  if (options.find("experimental") != nullptr) options.refuse("experimental", "left out: samovar has no counterpart");
}

Chat read_chat(const Fields& body, const ServedModel& model, GenerationRequest& request) {
  Chat chat = model.new_chat();
  Conversation& conversation = chat.conversation;
  if (const Json* variables = body.whole_object("chat_template_kwargs")) {
    if (variables->size() > kMaxTemplateVariables)
      body.refuse("chat_template_kwargs", fmt::format("an object of at most {} variables", kMaxTemplateVariables));
    conversation.variables = *variables;
  }
  if (const Json* documents = body.find("documents"); documents != nullptr && !documents->empty()) {
    if (!contains(model.prompter().chat_template().source(), "documents"))
      body.refuse("documents", "left out: this model's template shows none, so put them in a message");
    conversation.variables["documents"] = *documents;
  }
  for (const char* key : {"echo", "add_special_tokens"}) {
    if (body.flag(key) == true) body.refuse(key, "left out or false in a chat");
  }
  conversation.last_turn = read_last_turn(body, model);
  conversation.now = read_date(body);
  read_reasoning(body, chat.reasoning, request);
  return chat;
}

std::vector<Fields> read_message_list(const Fields& body, std::string_view key) {
  std::vector<Fields> messages = body.objects(key);
  if (messages.empty()) body.refuse(key, "a list of at least one message");
  return messages;
}

Role read_role(const Fields& message) {
  static const std::map<std::string, Role> kRoles{{"system", Role::system}, {"developer", Role::developer},
                                                  {"user", Role::user},     {"assistant", Role::assistant},
                                                  {"tool", Role::tool},     {"function", Role::tool}};
  const auto role = kRoles.find(message.required_text("role"));
  if (role == kRoles.end()) message.refuse("role", "one of system, developer, user, assistant, tool");
  return role->second;
}

std::string read_arguments(const Fields& call, std::string_view key) {
  const Json* arguments = call.find(key);
  return arguments == nullptr || arguments->is_string() ? call.text(key).value_or("") : write_json(*arguments);
}

void keep_reasoning_of_turns(size_t count, std::vector<Message>& messages) {
  size_t later_turns = 0;
  for (size_t i = messages.size(); i-- > 0;) {
    if (later_turns >= count) messages[i].reasoning.clear();
    if (messages[i].role == Role::user) ++later_turns;
  }
}

void add_unless_empty(Message message, std::vector<Message>& messages) {
  if (!message.content.empty() || !message.loaded_tools.empty()) messages.push_back(std::move(message));
}

}  // namespace samovar
