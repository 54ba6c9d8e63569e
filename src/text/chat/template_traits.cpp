#include "text/chat/template_traits.h"

#include <algorithm>

#include "base/strings.h"
#include "text/chat/probe.h"
#include "text/chat/template_input.h"
#include "text/chat/tool_listing.h"

namespace samovar {
namespace {

std::string without_space(std::string_view text) { return without_characters(text, kWhiteSpace); }

class Prober {
 public:
  explicit Prober(const ChatTemplate& chat_template) : template_(chat_template) {}

  TemplateTraits find() {
    read_source();
    const std::optional<ToolListing> listing = find_tool_listing(template_);
    traits_.listing = listing.value_or(ToolListing{});
    probe_content();
    probe_roles();
    probe_calls();
    if (listing) probe_listing();
    probe_reasoning();
    return traits_;
  }

 private:
  // Empty if the template refuses.
  std::string render(std::vector<Message> messages, bool with_tools = false) const {
    Conversation conversation{std::move(messages)};
    if (with_tools) conversation.tools = {sample_tool()};
    return render_sample(template_, traits_, std::move(conversation)).text;
  }

  bool has_string(std::string_view text) const { return std::ranges::count(template_.words().strings, text) > 0; }

  void read_source() {
    const std::string& source = template_.source();
    for (const ReasoningSyntax& syntax : reasoning_syntaxes()) {
      if (!contains(source, syntax.open) && !(syntax.ignored.empty() && contains(source, syntax.close))) continue;
      traits_.syntax.reasoning = &syntax;
      traits_.reasons = true;
    }
    traits_.reads_date = std::ranges::any_of(
        template_.words().variables,
        [dates = date_variables(0)](const auto& name) { return name == "strftime_now" || dates.contains(name); });
    traits_.has_developer = has_string("developer");
  }

  void probe_content() {
    const auto shows_question = [this] { return contains(render({question_}), question_.content.text()); };
    if (shows_question()) return;
    traits_.needs_parts = true;  // for the probe on the next line
    traits_.needs_parts = shows_question();
  }

  void probe_roles() {
    const Message answer{Role::assistant, "ANSWER", "REASONING"};
    const Message again{Role::user, "SECOND_QUESTION"};
    const auto has_late = [&](Role role) {
      return has_in_order(render({system_, question_, answer, {role, "LATE_TEXT"}, again}),
                          {"ANSWER", "LATE_TEXT", "SECOND_QUESTION"});
    };
    traits_.needs_tool_list = render({question_}).empty();
    traits_.has_system = contains(render({system_, question_}), system_.content.text());
    traits_.has_late_system = has_late(Role::system);
    traits_.has_developer &= has_late(Role::developer) || !traits_.has_late_system;
    traits_.needs_user = !contains(render({system_}), system_.content.text());
    traits_.needs_alternation =
        !has_in_order(render({question_, again}), {question_.content.text(), again.content.text()});

    if (!traits_.reasons || contains(render({question_, answer}), answer.reasoning)) return;
    traits_.reasoning_as_part = true;  // for the probe on the next line
    traits_.reasoning_as_part =
        contains(render({question_, answer}), std::string(traits_.syntax.reasoning->open) + answer.reasoning);
  }

  std::string render_calls(Message calling, std::initializer_list<const char*> names, bool with_system = false) const {
    std::vector<Message> messages{question_};
    for (const std::string name : names) {
      calling.calls.push_back({"call_of_" + name, name, write_json(arguments_)});
      messages.push_back({.role = Role::tool, .content = "RESULT", .call_id = "call_of_" + name, .name = name});
    }
    messages.insert(messages.begin() + 1, std::move(calling));
    if (with_system) messages.insert(messages.begin(), system_);
    return render(std::move(messages), true);
  }

  bool find_call_syntax() {
    const std::string text = without_space(render_calls({Role::assistant}, {"tool_name"}));
    const auto syntax = std::ranges::find_if(call_syntaxes(), [&](const CallSyntax& one) {
      const std::string call =
          one.in_history.empty() ? one.write("tool_name", arguments_) : std::string(one.in_history);
      return has_in_order(text, {without_space(call), "some_value", "RESULT"});
    });
    if (syntax == call_syntaxes().end()) return false;
    traits_.syntax.calls = &*syntax;
    return true;
  }

  void probe_calls() {
    // Tries each combination of these two traits.
    for (const int way : {0, 1, 2, 3}) {
      traits_.arguments_as_text = (way & 1) != 0;
      traits_.needs_short_ids = (way & 2) != 0;
      traits_.shows_calls = find_call_syntax();
      if (traits_.shows_calls) break;
    }
    traits_.shows_results = traits_.knows_syntax = traits_.shows_calls;
    if (!traits_.shows_calls) {
      traits_.arguments_as_text = traits_.needs_short_ids = false;
      return;
    }
    traits_.has_system_before_results =
        contains(render_calls({Role::assistant}, {"tool_name"}, true), system_.content.text());
    traits_.has_parallel_calls = has_in_order(render_calls({Role::assistant}, {"tool_name", "second_tool"}),
                                              {"second_tool", "RESULT", "RESULT"});
    const std::string with_text = render_calls({Role::assistant, "ANSWER", "REASONING"}, {"tool_name"});
    traits_.has_text_beside_calls = !with_text.empty() && !has_in_order(with_text, {"RESULT", "ANSWER"});
    traits_.drops_text_beside_calls = traits_.has_text_beside_calls && !contains(with_text, "ANSWER");
  }

  void probe_listing() {
    const CallSyntax* explained = traits_.shows_calls ? nullptr : find_explained_syntax(template_, traits_.listing);
    if (explained != nullptr) traits_.syntax.calls = explained;
    traits_.knows_syntax |= explained != nullptr;
    const bool writes_calls =
        has_string("tool_calls") || std::ranges::count(template_.words().attributes, "tool_calls") > 0;
    // If the template writes calls in an unknown syntax, its listing would elicit calls that cannot be parsed.
    traits_.shows_tools = traits_.knows_syntax || traits_.needs_tool_list || !writes_calls;
    if (!traits_.shows_tools) return;
    traits_.needs_user |= !contains(render({system_}, true), "TOOL_DESCRIPTION");
    if (traits_.shows_calls || traits_.needs_alternation || !has_string("tool")) return;
    const auto after_answer = [&](Role role) {
      const Message result{.role = role, .content = "RESULT", .call_id = "call", .name = "tool_name"};
      return render({question_, {Role::assistant, "ANSWER"}, result}, true);
    };
    // If a result would look like a user message, it is wrapped in tags instead, so that the model can tell them apart.
    const std::string as_result = after_answer(Role::tool);
    traits_.shows_results = has_in_order(as_result, {"ANSWER", "RESULT"}) &&
                            without_space(as_result) != without_space(after_answer(Role::user));
  }

  void probe_reasoning() {
    traits_.efforts = EffortScale::of(template_, traits_);
    traits_.reads_effort = traits_.efforts.has_effect();
    Conversation sample{{question_, {Role::assistant, "ANSWER", "REASONING"}, {Role::user, "SECOND_QUESTION"}}};
    sample.variables = preserving_variables(true);
    sample.variables["enable_thinking"] = true;
    traits_.can_preserve_reasoning = contains(render_sample(template_, traits_, std::move(sample)).text, "REASONING");
  }

  const ChatTemplate& template_;
  TemplateTraits traits_;
  const Message system_{Role::system, "SYSTEM_TEXT"};
  const Message question_{Role::user, "QUESTION"};
  const Json arguments_{{"some_key", "some_value"}};
};

}  // namespace

TemplateTraits TemplateTraits::of(const ChatTemplate& chat_template) { return Prober(chat_template).find(); }

}  // namespace samovar
