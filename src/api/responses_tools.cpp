#include "api/responses_tools.h"

#include <set>

#include "api/builtin_tools.h"
#include "base/strings.h"

namespace samovar {
namespace {

constexpr size_t kLongestNamespace = 256;  // bytes; the name of each of its tools repeats it

// Returns nothing for a hosted tool, which the provider would run and not the client.
std::optional<Tool> read_client_tool(const Fields& fields, const std::string& type) {
  if (type == "function") return read_function_tool(fields, "parameters");
  if (type == "custom") return read_custom_tool(fields);
  if (type == "tool_search" && fields.text("execution") == "client") {
    const Json* schema = fields.whole_object("parameters");
    return Tool{
        type, fields.text("description").value_or("Finds further tools."),
        schema != nullptr ? *schema : Json{{"type", "object"}, {"properties", {{"query", {{"type", "string"}}}}}}};
  }
  if (type != "shell" && type != "local_shell" && type != "apply_patch") return {};
  std::optional<Tool> tool = builtin_tool(type);
  if (tool) tool->strict = true;  // the arguments become fields of an item, which clients parse strictly
  if (const auto environment = fields.object("environment")) {
    environment->ignore_rest();
    if (environment->text("type") != "local") return {};
    if (const Json* skills = environment->find("skills"); tool && skills != nullptr && !skills->empty())
      tool->description += "\n\nIt has these skills: " + write_spaced_json(*skills);
  }
  return tool;
}

struct Namespace {
  std::string name;
  std::string description;  // cleared once it has been appended to the first tool's description
};

void read_response_tool(const Fields& fields, Namespace& group, ToolSet& tools, Message* message) {
  const std::string type = fields.required_text("type");
  if (type == "namespace" && group.name.empty()) {
    Namespace inner{fields.required_text("name"), fields.text("description").value_or("")};
    if (inner.name.empty() || inner.name.size() > kLongestNamespace)
      fields.refuse("name", fmt::format("of 1 to {} bytes", kLongestNamespace));
    for (const Fields& member : fields.objects("tools")) read_response_tool(member, inner, tools, message);
    return;
  }
  std::optional<Tool> tool = read_client_tool(fields, type);
  if (!tool) return tools.leave_out(fields, type);
  const ClientTool client{type, tool->name, group.name};
  tool->name = flat_name(group.name, tool->name);
  if (!group.description.empty()) {
    append_with_separator(tool->description, "\n\n",
                          fmt::format("About {}: {}", group.name, std::exchange(group.description, {})));
  }
  tools.add(fields, std::move(*tool), client, message);
}

// The names of the tools that a definition or a reference stands for.
std::vector<std::string> referenced_names(const Fields& entry, const ToolSet& tools) {
  const std::string type = entry.required_text("type");
  if (type == "namespace") return tools.names_in_group(entry.required_text("name"));
  if (type == "function" || type == "custom")
    return {flat_name(entry.text("namespace").value_or(""), entry.required_text("name"))};
  entry.ignore_rest();
  return {type};
}

// Loads the tools of the list `update[key]` at `message`, and returns their names.
std::set<std::string> read_update_entries(const Fields& update, std::string_view key, ToolSet& tools,
                                          Message& message) {
  std::set<std::string> names;
  for (const Fields& entry : update.objects(key)) {
    const std::optional<Fields> definition = entry.object("definition");
    Namespace none;
    if (definition) read_response_tool(*definition, none, tools, &message);
    const Fields tool = definition ? *definition : entry.required_object("reference");
    for (std::string& name : referenced_names(tool, tools)) {
      tools.load(name, message);
      names.insert(std::move(name));
    }
  }
  return names;
}

}  // namespace

void read_response_tools(const Fields& parent, std::string_view key, ToolSet& tools, Message* message) {
  Namespace none;
  for (const Fields& fields : parent.objects(key)) read_response_tool(fields, none, tools, message);
}

void read_tool_update(const Fields& update, ToolSet& tools, Message& message) {
  read_update_entries(update, "add", tools, message);
  for (const Fields& reference : update.objects("remove")) {
    for (const std::string& name : referenced_names(reference, tools)) tools.withdraw(name, message);
  }
  if (update.find("replace") == nullptr) return;
  tools.withdraw_all_but(read_update_entries(update, "replace", tools, message), message);
}

}  // namespace samovar
