// The requests of OpenAI's /v1/responses. The server stores no response, so each request holds its whole history.
#include "base/strings.h"
#include "server/api/chat_fields.h"
#include "server/api/order_fields.h"
#include "server/api/responses_writer.h"

namespace samovar::server {
namespace {

std::string flat_name(const std::string& group, const std::string& name) {
  return group.empty() || group.ends_with("__") ? group + name : group + "__" + name;
}

Tool read_custom_tool(const Fields& fields) {
  Tool tool{fields.required_text("name"),
            fields.text("description").value_or(""),
            {{"type", "object"},
             {"properties", {{"input", {{"type", "string"}, {"description", "The tool's whole input"}}}}},
             {"required", Json::array({"input"})}}};
  if (const auto format = fields.object("format"); format && format->holds_text("definition")) {
    append_apart(tool.description, "\n\n", "The input follows this grammar:\n" + format->required_text("definition"));
  }
  return tool;
}

void read_response_tools(const Fields& holder, const std::string& group, std::vector<Tool>& tools, ClientTools& names) {
  for (const Fields& fields : holder.objects("tools")) {
    const std::string type = fields.required_text("type");
    if (type == "namespace" && group.empty()) {
      read_response_tools(fields, fields.required_text("name"), tools, names);
    } else if (type == "function" || type == "custom") {
      Tool& tool = tools.emplace_back(type == "custom" ? read_custom_tool(fields) : read_tool(fields, "parameters"));
      const ClientTool original{tool.name, group, type == "custom"};
      tool.name = flat_name(group, tool.name);
      if (!names.emplace(tool.name, original).second) fields.refuse("name", "different from the other tools' names");
    } else {
      report_left_out("A tool of type", type);
    }
  }
}

// The reasoning, the text and the calls of one turn are separate items.
Message& turn_for(const Fields& item, std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != Role::assistant)
    messages.push_back({.role = Role::assistant, .place = item.place()});
  return messages.back();
}

void read_item(const Fields& item, bool is_newest, std::vector<Message>& messages) {
  const std::string type = item.text("type").value_or("message");
  const auto content = [&](std::string_view key) { return read_content(item, key, OtherMedia::replaced); };
  if (type == "message" && read_role(item) == Role::assistant) {
    append_apart(turn_for(item, messages).text, "\n\n", content("content"));
  } else if (type == "message") {
    messages.push_back({.role = read_role(item),
                        .text = read_content(item, "content", is_newest ? OtherMedia::refused : OtherMedia::replaced),
                        .place = item.place()});
  } else if (type == "reasoning") {
    const std::string text = content("content");
    append_apart(turn_for(item, messages).reasoning, "\n\n", text.empty() ? content("summary") : text);
  } else if (type == "function_call" || type == "custom_tool_call") {
    turn_for(item, messages)
        .calls.push_back({item.required_text("call_id"),
                          flat_name(item.text("namespace").value_or(""), item.required_text("name")),
                          type == "function_call" ? read_arguments(item, "arguments")
                                                  : write_json({{"input", item.required_text("input")}})});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = Role::tool,
                        .text = content("output"),
                        .call_id = item.required_text("call_id"),
                        .place = item.place()});
  } else if (type == "item_reference") {
    item.refuse("type", "that of a whole item: this server stores none");
  } else {
    report_left_out("An input item of type", type);
  }
}

}  // namespace

Translation translate_response(const Fields& request, const ServedModel& model) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (request.find(key) != nullptr)
      request.refuse(key, "left out: this server stores nothing, so send the whole history in 'input'");
  }
  if (request.flag("background") == true) request.refuse("background", "false: this server stores no response");
  if (request.text("truncation") == "auto") report_left_out("Truncation", "auto");
  for (const std::string& extra : request.texts("include").value_or(std::vector<std::string>()))
    report_left_out("An extra output", extra);
  request.ignore({"stream_options", "client_metadata"});
  Order order = read_order(request, model);
  if (const auto text = request.object("text"); text && text->object("format")) {
    set_format(order, read_format(text->required_object("format")));
  }

  Chat chat = read_chat(request, model);
  std::vector<Message>& messages = chat.conversation.messages;
  if (std::string instructions = request.text("instructions").value_or(""); !instructions.empty()) {
    messages.push_back({.role = Role::system, .text = std::move(instructions), .place = "instructions"});
  }
  if (request.holds_text("input")) {
    messages.push_back({.role = Role::user, .text = request.required_text("input"), .place = "input"});
  } else {
    const std::vector<Fields> items = read_message_list(request, "input");
    const size_t newest = newest_input(items);
    for (size_t i = 0; i < items.size(); ++i) read_item(items[i], i == newest, messages);
  }
  ClientTools names;
  read_response_tools(request, "", chat.conversation.tools, names);
  chat.choice = read_tool_choice(request);
  for (std::string& name : chat.choice.names) {
    const auto inner = std::ranges::find_if(names, [&](const auto& tool) { return tool.second.name == name; });
    if (!names.contains(name) && inner != names.end()) name = inner->first;
  }
  order.input = std::move(chat);
  return {std::move(order), make_responses_writer(request, model, std::move(names))};
}

}  // namespace samovar::server
