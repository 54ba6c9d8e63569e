// The tools of one chat, as its history declares, loads and withdraws them. Only those that are there from the start
// go into the template's listing. Any other is described at the message that brings it, so the prefix stays cached.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "api/fields.h"
#include "service/requests.h"

namespace samovar {

// How the client knows a tool that the model knows as a plain function.
struct ClientTool {
  std::string type;  // as in "function", or "custom" for free text, which the model gives as the argument "input"
  std::string name;
  std::string group;  // its namespace, if it has one
};

using ClientTools = std::map<std::string, ClientTool>;  // by the name that the model sees

class ToolSet {
 public:
  // Declares a tool. With a message, it is loaded there. Without one, it is listed unless `fields` defer its loading.
  void add(const Fields& fields, Tool tool, ClientTool client, Message* message = nullptr);

  // For a tool that the API's provider would run, or that needs pictures.
  void leave_out(const Fields& fields, const std::string& type);

  // For a request in which nothing could load them.
  void list_deferred_tools() { lists_deferred_ = true; }

  // These pass over a name that was never declared.
  void load(const std::string& name, Message& message);
  void withdraw(const std::string& name, Message& message);
  void withdraw_all_but(const std::set<std::string>& kept, Message& message);

  bool has(const std::string& name) const { return places_.contains(name); }

  std::vector<std::string> names_in_group(const std::string& group) const;
  ClientTools client_tools() const;

  // Gives the chat its listing and the order its callable tools. The chat must have its messages and its choice.
  // Throws if nothing is left of the tools, since the model's own words would then pass for their results.
  void offer(Chat& chat, GenerationRequest& request) const;

 private:
  enum class State { deferred, offered, withdrawn };

  struct Entry {
    Tool tool;
    ClientTool client;
    State state;
  };

  Entry* entry_to_change(const std::string& name);

  std::vector<Entry> entries_;
  std::map<std::string, size_t> places_;  // in `entries_`
  std::map<std::string, std::vector<std::string>> groups_;
  std::vector<Tool> listed_;
  std::string first_left_out_;
  bool lists_deferred_ = false;
  size_t changes_ = 0;
};

Tool read_function_tool(const Fields& function, std::string_view schema_key);
Tool read_custom_tool(const Fields& custom);

// A custom tool's free text as the arguments of its function, and back.
std::string arguments_of_input(const std::string& input);
std::string input_of_arguments(const std::string& arguments);

// OpenAI's, in the shapes of both its APIs.
ToolChoice read_tool_choice(const Fields& body, const ToolSet& tools);

// The name under which the model sees a tool of a namespace.
std::string flat_name(const std::string& group, const std::string& name);

}  // namespace samovar
