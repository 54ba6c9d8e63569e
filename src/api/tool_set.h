// Tracks the tools of one chat as its history declares, loads and withdraws them. Only the tools that are present from
// the start go into the chat template's tool list. A tool that is loaded later is described at the message that loads
// it, so that the cached prefix stays valid.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "api/fields.h"
#include "service/requests.h"

namespace samovar {

// The model sees every tool as a plain function. This is how the client declared it, for writing its calls back.
struct ClientTool {
  std::string type;  // such as "function", or "custom" for free text, which the model passes as the argument "input"
  std::string name;
  std::string group;  // its namespace, if it has one
};

using ClientTools = std::map<std::string, ClientTool>;  // by the name that the model sees

class ToolSet {
 public:
  // Declares a tool. With a `message`, the tool is loaded at that message. Without one, it goes into the tool list,
  // unless `fields` has `defer_loading`.
  void add(const Fields& fields, Tool tool, ClientTool client, Message* message = nullptr);

  // Reports a tool as left out: a hosted tool, which the API's provider would run, or one that needs images.
  void leave_out(const Fields& fields, const std::string& type);

  // Puts deferred tools into the tool list too. For a request in which nothing could load them later.
  void list_deferred_tools() { lists_deferred_ = true; }

  // These ignore a name that was never declared.
  void load(const std::string& name, Message& message);
  void withdraw(const std::string& name, Message& message);
  void withdraw_all_but(const std::set<std::string>& kept, Message& message);

  bool has(const std::string& name) const { return indices_.contains(name); }

  std::vector<std::string> names_in_group(const std::string& group) const;
  ClientTools client_tools() const;

  // Sets the chat's tool list and the request's callable tools. The chat must already have its messages and its tool
  // choice. Throws if every tool was left out, because the client would then mistake the model's text for tool results.
  void apply_to(Chat& chat, GenerationRequest& request) const;

 private:
  enum class State { deferred, offered, withdrawn };

  struct Entry {
    Tool tool;
    ClientTool client;
    State state;
  };

  Entry* entry_to_change(const std::string& name);

  std::vector<Entry> entries_;
  std::map<std::string, size_t> indices_;  // into `entries_`, by tool name
  std::map<std::string, std::vector<std::string>> groups_;
  std::vector<Tool> listed_;
  std::string first_left_out_;
  bool lists_deferred_ = false;
  size_t changes_ = 0;
};

Tool read_function_tool(const Fields& function, std::string_view schema_key);
Tool read_custom_tool(const Fields& custom);

// Convert a custom tool's free-text input to the JSON arguments of its function, and back.
std::string arguments_of_input(const std::string& input);
std::string input_of_arguments(const std::string& arguments);

// Reads OpenAI's `tool_choice`, in the shape of either Chat Completions or Responses.
ToolChoice read_tool_choice(const Fields& body, const ToolSet& tools);

// The name under which the model sees a tool of a namespace.
std::string flat_name(const std::string& group, const std::string& name);

}  // namespace samovar
