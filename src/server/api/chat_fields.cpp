#include "server/api/chat_fields.h"

#include <map>

#include "base/log.h"
#include "base/strings.h"

namespace samovar::server {
namespace {

std::string name_in_choice(const Fields& choice) {
  return choice.object("function").value_or(choice.object("custom").value_or(choice)).required_text("name");
}

}  // namespace

void read_effort(const Fields& holder, std::string_view key, ReasoningOptions& reasoning) {
  const auto effort = holder.one_of(key, {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (!effort) return;
  reasoning.effort = *effort;
  if (!reasoning.enabled) reasoning.enabled = effort != "none";
}

Chat read_chat(const Fields& request, const ServedModel& model) {
  Chat chat;
  ReasoningOptions& reasoning = chat.reasoning;
  if (request.object("chat_template_kwargs")) chat.conversation.variables = *request.find("chat_template_kwargs");
  if (const auto thinking = request.object("thinking")) {
    reasoning.enabled = thinking->text("type") != "disabled";
    reasoning.budget = thinking->integer("budget_tokens", -1).value_or(-1);
  }
  if (const auto budget = request.integer("thinking_budget_tokens", -1)) reasoning.budget = *budget;
  read_effort(request, "reasoning_effort", reasoning);
  if (const auto options = request.object("reasoning")) {
    if (const auto enabled = options->flag("enabled")) reasoning.enabled = enabled;
    if (const auto budget = options->integer("max_tokens", 0)) reasoning.budget = *budget;
    read_effort(*options, "effort", reasoning);
  }
  if (request.flag("add_generation_prompt") == false && request.flag("continue_final_message") != true)
    request.refuse("add_generation_prompt", "true. To continue a text, send it as the assistant's last message");
  const auto format = request.one_of("reasoning_format", {"none", "auto", "deepseek"});
  reasoning.is_inline = format ? format == "none" : model.defaults().reasoning.is_inline;
  return chat;
}

std::vector<Fields> read_message_list(const Fields& request, std::string_view key) {
  std::vector<Fields> messages = request.objects(key);
  if (messages.empty()) request.refuse(key, "a list of at least one message");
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

size_t newest_input(std::span<const Fields> messages) {
  for (size_t i = messages.size(); i-- > 0;) {
    const std::string role = messages[i].text("role").value_or("tool");  // items of /v1/responses have none
    if (role != "assistant" && role != "system" && role != "developer") return i;
  }
  return messages.size();
}

std::string read_part(const Fields& part, OtherMedia other_media) {
  const std::string type = part.text("type").value_or("text");
  if (type == "text" || type.ends_with("_text")) return part.required_text("text");
  if (type == "refusal") return part.required_text("refusal");
  if (type == "tool_reference") return part.required_text("tool_name");
  if (type == "search_result") return read_content(part, "content", other_media);
  if (const auto source = type == "document" ? part.object("source") : std::nullopt) {
    if (source->text("type") == "text") return source->required_text("data");
    if (source->text("type") == "content") return read_content(*source, "content", other_media);
  }
  const std::string kind = as_identifier(type);
  if (other_media == OtherMedia::refused) {
    fail("'{}' is of type {}, but this model does not support image, audio or document input. Send text only.",
         part.place(), kind);
  }
  log_info("{} is of type {}, which this model cannot read. It sees a placeholder.", part.place(), kind);
  return fmt::format("[{} omitted: this model reads text only]", kind);
}

std::string read_content(const Fields& holder, std::string_view key, OtherMedia other_media) {
  const Json* content = holder.find(key);
  if (content == nullptr || content->is_string()) return holder.text(key).value_or("");
  if (!content->is_array()) holder.refuse(key, "a string or a list of parts");
  std::string text;
  size_t index = 0;
  for (const Json& part : *content) {
    const std::string place = fmt::format("{}[{}]", holder.place_of(key), index++);
    append_apart(text, "\n", part.is_string() ? part.get<std::string>() : read_part({part, place}, other_media));
  }
  return text;
}

std::string read_arguments(const Fields& call, std::string_view key) {
  const Json* arguments = call.find(key);
  return arguments == nullptr || arguments->is_string() ? call.text(key).value_or("") : write_json(*arguments);
}

Tool read_tool(const Fields& function, std::string_view schema_key) {
  Tool tool{function.required_text("name"),
            function.text("description").value_or(""),
            {{"type", "object"}, {"properties", Json::object()}},
            function.flag("strict").value_or(false)};
  if (tool.name.empty()) function.refuse("name", "a name, not empty");
  if (function.object(schema_key) && !function.find(schema_key)->empty()) tool.parameters = *function.find(schema_key);
  return tool;
}

ToolChoice read_tool_choice(const Fields& request) {
  using Kind = ToolChoice::Kind;
  ToolChoice choice{.parallel = request.flag("parallel_tool_calls").value_or(true)};
  if (request.find("tool_choice") == nullptr || request.holds_text("tool_choice")) {
    const std::string kind = request.one_of("tool_choice", {"auto", "none", "required"}).value_or("auto");
    choice.kind = kind == "auto" ? Kind::automatic : kind == "none" ? Kind::none : Kind::required;
    return choice;
  }
  const Fields named = request.required_object("tool_choice");
  if (named.one_of("type", {"function", "custom", "allowed_tools"}) != "allowed_tools") {
    return {Kind::required, {name_in_choice(named)}, false};
  }
  const Fields allowed = named.object("allowed_tools").value_or(named);
  for (const Fields& tool : allowed.objects("tools")) choice.names.push_back(name_in_choice(tool));
  if (choice.names.empty()) allowed.refuse("tools", "a list of at least one tool");
  if (allowed.one_of("mode", {"auto", "required"}) == "required") choice.kind = Kind::required;
  return choice;
}

}  // namespace samovar::server
