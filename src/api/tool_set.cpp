#include "api/tool_set.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace samovar {
namespace {

constexpr size_t kMaxToolChanges = 20'000;

bool has_same_definition(const Tool& left, const Tool& right) {
  return left.description == right.description && left.parameters == right.parameters;
}

// Resolves the tool references in a `tool_choice` to the names that the model sees.
class ChoiceResolver {
 public:
  explicit ChoiceResolver(const ToolSet& tools) : tools_(tools.client_tools()) {
    for (const auto& [flat, tool] : tools_) {
      by_own_name_.emplace(tool.name, flat);
      if (!tool.group.empty()) by_group_.emplace(tool.group, flat);
    }
  }

  // Returns no name for a hosted tool. An undeclared name is returned as it is, and refused later.
  std::vector<std::string> names_in(const Fields& reference) {
    const std::string type = reference.text("type").value_or("function");
    reference.ignore_rest();  // some clients repeat the whole definition
    if (type == "namespace") return take_group(reference.required_text("name"));
    if (type != "function" && type != "custom") {
      return tools_.contains(type) && tools_.at(type).type == type ? std::vector{type} : std::vector<std::string>();
    }
    const Fields named = reference.object(type).value_or(reference);
    named.ignore_rest();
    const std::string name = flat_name(named.text("namespace").value_or(""), named.required_text("name"));
    return {tools_.contains(name) || !by_own_name_.contains(name) ? name : by_own_name_.at(name)};
  }

 private:
  std::vector<std::string> take_group(const std::string& group) {
    std::vector<std::string> names;
    while (const auto member = by_group_.extract(group)) names.push_back(member.mapped());
    return names;
  }

  ClientTools tools_;
  std::map<std::string, std::string> by_own_name_;
  std::multimap<std::string, std::string> by_group_;
};

}  // namespace

void ToolSet::add(const Fields& fields, Tool tool, ClientTool client, Message* message) {
  const auto callers = fields.texts("allowed_callers");
  if (callers && std::ranges::count(*callers, "direct") == 0) return leave_out(fields, "allowed_callers");
  const bool is_deferred = fields.flag("defer_loading").value_or(false);
  const auto [index, is_new] = indices_.emplace(tool.name, entries_.size());
  if (is_new) entries_.push_back({tool, client, State::deferred});
  if (is_new && !client.group.empty()) groups_[client.group].push_back(tool.name);
  Entry& entry = entries_[index->second];
  if (entry.client.group != client.group) fields.refuse("name", "different from the other tools' names");
  if (!has_same_definition(entry.tool, tool)) entry = {std::move(tool), std::move(client), State::deferred};
  if (message != nullptr) return load(entry.tool.name, *message);
  if (is_deferred || entry.state == State::offered) return;
  entry.state = State::offered;
  listed_.push_back(entry.tool);
}

void ToolSet::leave_out(const Fields& fields, const std::string& type) {
  fields.leave_out_whole(type);
  if (first_left_out_.empty()) first_left_out_ = fmt::format("'{}' ({})", fields.place(), as_identifier(type));
  if (type.starts_with("tool_search")) list_deferred_tools();
}

// One short item can change every tool of a namespace, so the total number of changes is limited.
ToolSet::Entry* ToolSet::entry_to_change(const std::string& name) {
  if (++changes_ > kMaxToolChanges)
    fail("The history loads or removes tools more than {} times. Compact it.", kMaxToolChanges);
  return has(name) ? &entries_[indices_.at(name)] : nullptr;
}

void ToolSet::load(const std::string& name, Message& message) {
  Entry* entry = entry_to_change(name);
  if (entry == nullptr) return;
  const State before = std::exchange(entry->state, State::offered);
  if (before == State::deferred) message.loaded_tools.push_back(entry->tool);
  if (before == State::withdrawn)
    message.content.add(fmt::format("The tool {} is available again.", as_identifier(name)));
}

void ToolSet::withdraw(const std::string& name, Message& message) {
  Entry* entry = entry_to_change(name);
  if (entry == nullptr || entry->state != State::offered) return;
  entry->state = State::withdrawn;
  message.content.add(fmt::format("The tool {} is no longer available.", as_identifier(name)));
}

void ToolSet::withdraw_all_but(const std::set<std::string>& kept, Message& message) {
  for (const Entry& entry : entries_) {
    if (!kept.contains(entry.tool.name)) withdraw(entry.tool.name, message);
  }
}

std::vector<std::string> ToolSet::names_in_group(const std::string& group) const {
  return groups_.contains(group) ? groups_.at(group) : std::vector<std::string>();
}

ClientTools ToolSet::client_tools() const {
  ClientTools tools;
  for (const Entry& entry : entries_) tools.emplace(entry.tool.name, entry.client);
  return tools;
}

void ToolSet::apply_to(Chat& chat, GenerationRequest& request) const {
  if (entries_.empty() && !first_left_out_.empty() && chat.choice.kind != ToolChoice::Kind::none) {
    fail(
        "The request has no tool that the model can call: samovar cannot run {}. Declare the tool as a function, "
        "and run it in the client.",
        first_left_out_);
  }
  Conversation& conversation = chat.conversation;
  conversation.tools = listed_;
  const bool can_load =
      !lists_deferred_ && std::ranges::count(entries_, State::deferred, &Entry::state) < std::ssize(entries_);
  const std::set<std::string> chosen(chat.choice.names.begin(), chat.choice.names.end());
  for (const Entry& entry : entries_) {
    if (entry.state != State::withdrawn) request.callable_tools.push_back(entry.tool);
    if (entry.state != State::deferred) continue;
    if (!can_load) {
      conversation.tools.push_back(entry.tool);
    } else if (chosen.contains(entry.tool.name) && !conversation.messages.empty()) {
      conversation.messages.back().loaded_tools.push_back(entry.tool);
    }
  }
}

Tool read_function_tool(const Fields& function, std::string_view schema_key) {
  Tool tool{function.required_text("name"),
            function.text("description").value_or(""),
            {{"type", "object"}, {"properties", Json::object()}},
            function.flag("strict").value_or(false)};
  if (tool.name.empty()) function.refuse("name", "a name, not empty");
  if (const Json* schema = function.whole_object(schema_key); schema != nullptr && !schema->empty())
    tool.parameters = *schema;
  for (const auto& [key, words] :
       {std::pair("input_examples", "Examples of arguments"), {"output_schema", "It returns"}}) {
    if (const Json* value = function.find(key); value != nullptr && !value->empty())
      append_with_separator(tool.description, "\n\n", fmt::format("{}: {}", words, write_spaced_json(*value)));
  }
  return tool;
}

Tool read_custom_tool(const Fields& custom) {
  Tool tool = read_function_tool(custom, "parameters");
  Json input{{"type", "string"}, {"description", "The tool's whole input"}};
  if (const auto format = custom.object("format"); format && format->one_of("type", {"text", "grammar"}) == "grammar") {
    const Fields grammar = format->object("grammar").value_or(*format);
    const std::string definition = grammar.required_text("definition");
    if (grammar.text("syntax") == "regex") {
      input["pattern"] = fmt::format("^(?:{})$", definition);
      tool.strict = true;
    } else {
      append_with_separator(tool.description, "\n\n", "The input follows this grammar:\n" + definition);
      custom.notices().add(Notices::Kind::loosened_keyword, "lark");
    }
  }
  tool.parameters = {
      {"type", "object"}, {"properties", {{"input", std::move(input)}}}, {"required", Json::array({"input"})}};
  return tool;
}

std::string arguments_of_input(const std::string& input) { return write_json({{"input", input}}); }

// A model may give the single argument a name other than "input", so any name is accepted.
std::string input_of_arguments(const std::string& arguments) {
  const Json object = Json::parse(arguments, nullptr, false);
  return object.is_object() && object.size() == 1 && object.front().is_string() ? object.front().get<std::string>()
                                                                                : arguments;
}

ToolChoice read_tool_choice(const Fields& body, const ToolSet& tools) {
  using Kind = ToolChoice::Kind;
  ToolChoice choice{.parallel = body.flag("parallel_tool_calls").value_or(true)};
  if (body.find("tool_choice") == nullptr || body.holds_text("tool_choice")) {
    const std::string kind = body.one_of("tool_choice", {"auto", "none", "required"}).value_or("auto");
    choice.kind = kind == "auto" ? Kind::automatic : kind == "none" ? Kind::none : Kind::required;
    return choice;
  }
  const Fields named = body.required_object("tool_choice");
  ChoiceResolver resolver(tools);
  if (named.text("type") == "allowed_tools") {
    const Fields allowed = named.object("allowed_tools").value_or(named);
    if (allowed.one_of("mode", {"auto", "required"}) == "required") choice.kind = Kind::required;
    for (const Fields& tool : allowed.objects("tools")) {
      for (std::string& name : resolver.names_in(tool)) choice.names.push_back(std::move(name));
    }
  } else {
    choice = {Kind::required, resolver.names_in(named), false};
  }
  if (choice.names.empty()) body.refuse("tool_choice", "one that names a tool which the client runs");
  return choice;
}

std::string flat_name(const std::string& group, const std::string& name) {
  return group.empty() || group.ends_with("__") ? group + name : group + "__" + name;
}

}  // namespace samovar
