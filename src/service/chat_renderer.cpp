#include "service/chat_renderer.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

// A budget of reasoning tokens stands in for the effort if the template reads none.
size_t budget_of_effort(const std::string& effort) {
  static const std::map<std::string, size_t> kBudgets{{"minimal", 256}, {"low", 1024}, {"medium", 4096}};
  return kBudgets.contains(effort) ? kBudgets.at(effort) : SIZE_MAX;
}

std::optional<bool> flag_in(const Json& variables, const char* name) {
  const auto found = variables.find(name);
  return found != variables.end() && found->is_boolean() ? std::optional(found->get<bool>()) : std::nullopt;
}

std::optional<bool> thinking_switch_in(const Json& variables) {
  const std::optional<bool> usual = flag_in(variables, "enable_thinking");
  return usual ? usual : flag_in(variables, "thinking");
}

// `preserve_reasoning` expands to several variables. One of those that is also given by name takes precedence.
void add_variables(Json& variables, const Json& more) {
  if (const auto preserves = flag_in(more, "preserve_reasoning")) variables.update(preserving_variables(*preserves));
  variables.update(more);
}

Json with_date(const Json& variables, std::time_t now) {
  Json all = date_variables(now);
  all.update(variables);
  return all;
}

}  // namespace

ChatRenderer::ChatRenderer(Prompter prompter, ReasoningOptions reasoning, Json template_variables)
    : prompter_(std::move(prompter)), reasoning_(std::move(reasoning)), variables_(std::move(template_variables)) {}

// The request overrides the defaults, except that the smaller of the two budgets applies.
ReasoningOptions ChatRenderer::reasoning_of(const Chat& chat) const {
  ReasoningOptions reasoning = chat.reasoning;
  for (const auto setting : {thinking_switch_in(variables_), reasoning_.enabled, chat.reasoning.enabled,
                             thinking_switch_in(chat.conversation.variables)}) {
    if (setting) reasoning.enabled = setting;
  }
  const bool asks_to_reason =
      thinking_switch_in(chat.conversation.variables).value_or(chat.reasoning.enabled.value_or(false));
  if (reasoning.effort.empty() && !(asks_to_reason && reasoning_.effort == "none"))
    reasoning.effort = reasoning_.effort;
  if (reasoning.budget == SIZE_MAX && !prompter_.traits().reads_effort)
    reasoning.budget = budget_of_effort(reasoning.effort);
  reasoning.budget = std::min(reasoning.budget, reasoning_.budget);
  if (reasoning.budget == 0 || reasoning.effort == "none") reasoning.enabled = false;
  if (reasoning.enabled == false) reasoning.budget = 0;
  return reasoning;
}

Json ChatRenderer::variables_of(const Chat& chat) const {
  const ReasoningOptions reasoning = reasoning_of(chat);
  const bool reasons = reasoning.enabled.value_or(true);
  const EffortScale& efforts = prompter_.traits().efforts;
  Json variables{{"enable_thinking", true}};
  // Granite 3's switch also has answers wrapped in tags, which would reach every client as text.
  if (!contains(prompter_.chat_template().source(), "<response>")) variables["thinking"] = true;
  add_variables(variables, variables_);
  if (!reasons || !reasoning.effort.empty())
    variables[efforts.variable()] = efforts.nearest_to(reasons ? reasoning.effort : "none");
  if (reasoning.enabled) variables["thinking"] = reasons;
  add_variables(variables, chat.conversation.variables);
  if (reasoning.enabled) variables["enable_thinking"] = reasons;
  return variables;
}

Json ChatRenderer::history_variables_of(const Chat& chat, Json earlier) const {
  Json own = Json::object();
  add_variables(own, chat.conversation.variables);
  const ReasoningOptions& asked = chat.reasoning;
  if (asked.enabled.has_value() || !asked.effort.empty() || asked.budget == 0 || thinking_switch_in(own).has_value()) {
    // If the template closes the reasoning at the start of the reply, reasoning is off whatever the history shows. The
    // history can then keep its earlier switch and effort.
    const bool is_closed = reasoning_of(chat).enabled == false && render(chat).reasoning_is_over;
    const Json current = variables_of(chat);
    for (const std::string& name :
         std::vector<std::string>{"enable_thinking", "thinking", prompter_.traits().efforts.variable()}) {
      own.erase(name);
      if (is_closed) continue;
      earlier.erase(name);
      if (current.contains(name)) own[name] = current.at(name);
    }
  }
  if (chat.has_chosen_date) {
    const Json dates = date_variables(0);
    for (const auto& date : dates.items()) earlier.erase(date.key());
  }
  earlier.update(own);
  return earlier;
}

Conversation ChatRenderer::conversation_of(const Chat& chat) const {
  Conversation conversation = chat.conversation;
  const std::time_t now = conversation.now.value_or(std::time(nullptr));
  conversation.now = now;
  conversation.variables = with_date(variables_of(chat), now);
  return conversation;
}

ChatPrompt ChatRenderer::render(const Chat& chat) const {
  Conversation conversation = conversation_of(chat);
  if (!chat.history_variables) return prompter_.render(std::move(conversation));
  return prompter_.render_keeping_history(conversation,
                                          with_date(*chat.history_variables, conversation.now.value_or(0)));
}

MarkedText ChatRenderer::render_next_turn(const Chat& chat, Message reply) const {
  // A client that has sent answers back without their reasoning will do so again.
  const std::vector<Message>& history = chat.conversation.messages;
  if (std::ranges::count(history, Role::assistant, &Message::role) > 0 &&
      std::ranges::all_of(history, [](const Message& message) { return message.reasoning.empty(); })) {
    reply.reasoning.clear();
  }
  return prompter_.render_next_turn(conversation_of(chat), std::move(reply));
}

}  // namespace samovar
