#include "text/chat/template_input.h"

#include <fmt/chrono.h>

#include <array>

#include "base/error.h"
#include "base/sha256.h"
#include "base/strings.h"
#include "text/reply/loose_json.h"

namespace samovar {
namespace {

constexpr std::array kRoleNames{"system", "developer", "user", "assistant", "tool"};
constexpr size_t kShortId = 9;

std::string id_for(const TemplateTraits& traits, const std::string& id) {
  if (!traits.needs_short_ids || id.size() == kShortId) return id;
  Hasher hasher = Hasher::sha256();
  hasher.add(id);
  return hasher.hex_digest().substr(0, kShortId);
}

Json describe_content(const TemplateTraits& traits, const Message& message, const PictureSet& pictures) {
  std::string text = message.content.text();
  const bool has_picture_parts = message.role == Role::user && !traits.picture_placeholder.empty();
  const auto marks = has_picture_parts ? pictures.marks_in(text) : std::vector<PictureSet::Mark>();
  if (marks.empty() && !traits.needs_parts) return text;
  Json parts = Json::array();
  size_t done = 0;
  const auto add_text_until = [&](size_t end) {
    if (end > done || marks.empty()) parts.push_back({{"type", "text"}, {"text", text.substr(done, end - done)}});
  };
  for (const PictureSet::Mark& mark : marks) {
    add_text_until(mark.range.begin);
    parts.push_back({{"type", "image"}});
    done = mark.range.end;
  }
  add_text_until(text.size());
  return parts;
}

Json describe_message(const TemplateTraits& traits, const Message& message, const PictureSet& pictures) {
  Json json{{"role", kRoleNames.at(static_cast<size_t>(message.role))},
            {"content", describe_content(traits, message, pictures)}};
  if (!message.reasoning.empty() && traits.reasoning_as_part) {
    json["content"] = {{{"type", "thinking"}, {"thinking", message.reasoning}},
                       {{"type", "text"}, {"text", message.content.text()}}};
  } else if (!message.reasoning.empty()) {
    json["reasoning_content"] = message.reasoning;
  }
  for (const ToolCall& call : message.calls) {
    const Json arguments = arguments_of(call);
    const Json function{{"name", call.name},
                        {"arguments", traits.arguments_as_text ? Json(write_spaced_json(arguments)) : arguments}};
    json["tool_calls"].push_back({{"id", id_for(traits, call.id)}, {"type", "function"}, {"function", function}});
  }
  if (message.role == Role::tool) json["tool_call_id"] = id_for(traits, message.call_id);
  if (!message.name.empty()) json["name"] = message.name;
  return json;
}

}  // namespace

Json arguments_of(const ToolCall& call) {
  if (trimmed(call.arguments).empty()) return Json::object();
  LooseJson read = read_loose_json(call.arguments);
  const bool has_rest = read.reading == Reading::complete && !trimmed(call.arguments.substr(read.size)).empty();
  if (read.value.is_object() && read.reading != Reading::broken && !has_rest) return std::move(read.value);
  return {{"arguments", call.arguments}};
}

Json describe_tools(const std::vector<Tool>& tools, ToolListing::Shape shape) {
  Json list = Json::array();
  for (const Tool& tool : tools) {
    Json function{{"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}};
    if (shape == ToolListing::Shape::wrapped) function = {{"type", "function"}, {"function", std::move(function)}};
    list.push_back(std::move(function));
  }
  return shape == ToolListing::Shape::text ? Json(write_spaced_json(list)) : list;
}

Json date_variables(std::time_t now) {
  const std::tm local = fmt::localtime(now);
  return {{"date_string", fmt::format("{:%d %b %Y}", local)},  // Llama 3
          {"datetime", fmt::format("{:%b %d %Y}", local)}};    // FireFunction
}

Json preserving_variables(bool preserves) {
  return {{"preserve_thinking", preserves},  {"preserved_thinking", preserves},
          {"keep_past_thinking", preserves}, {"clear_thinking", !preserves},
          {"drop_thinking", !preserves},     {"truncate_history_thinking", !preserves}};
}

MarkedText render_unrepaired(const ChatTemplate& chat_template, const TemplateTraits& traits,
                             const Conversation& conversation) {
  Json messages = Json::array();
  for (const Message& message : conversation.messages)
    messages.push_back(describe_message(traits, message, conversation.pictures));
  Json tools;
  Json variables = conversation.variables;
  if (const ToolListing& listing = traits.listing; !conversation.tools.empty() || traits.needs_tool_list) {
    Json listed = describe_tools(conversation.tools, listing.shape);
    if (listing.is_in_system_message) {
      if (!messages.empty()) messages.front()[listing.name] = std::move(listed);
    } else if (listing.name == "tools") {
      tools = std::move(listed);
    } else {
      variables[listing.name] = std::move(listed);
    }
  }
  return chat_template.render({.messages = messages,
                               .tools = &tools,
                               .variables = &variables,
                               .add_generation_prompt = conversation.last_turn != LastTurn::closed,
                               .now = conversation.now});
}

}  // namespace samovar
