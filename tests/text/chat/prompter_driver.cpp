// prompter_driver MODEL TEMPLATE_FILE: answers each line of JSON on standard input with one line of JSON.
//
// A request has `messages` and `tools` in OpenAI's shapes, and may have `variables`, `history_variables` and a `reply`.
// A message may have `loaded_tools`. An answer has the prompt's `text`, `start` and message `ends`, the `syntax` that
// the template shows, the `call` syntax in use, the `efforts` from none to max, and the `next` turn's start; or
// `error`.
#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "text/chat/prompter.h"

namespace samovar {
namespace {

std::vector<Tool> tools_in(const Json& holder, const char* key) {
  std::vector<Tool> tools;
  for (const Json& tool : holder.value(key, Json::array())) {
    const Json& function = tool["function"];
    tools.push_back({function["name"], function["description"], function["parameters"]});
  }
  return tools;
}

Message message_of(const Json& json) {
  const std::vector<std::string> roles{"system", "developer", "user", "assistant", "tool"};
  Message message{.role = static_cast<Role>(std::ranges::find(roles, json.value("role", "")) - roles.begin()),
                  .content = json.at("content").get<std::string>(),
                  .reasoning = json.value("reasoning_content", ""),
                  .call_id = json.value("tool_call_id", ""),
                  .loaded_tools = tools_in(json, "loaded_tools")};
  for (const Json& call : json.value("tool_calls", Json::array())) {
    const Json& arguments = call["function"]["arguments"];
    message.calls.push_back({call["id"], call["function"]["name"],
                             arguments.is_string() ? arguments.get<std::string>() : arguments.dump()});
  }
  return message;
}

Json answer(const Prompter& prompter, const Json& request) {
  Conversation conversation{.tools = tools_in(request, "tools"),
                            .variables = request.value("variables", Json::object())};
  for (const Json& message : request.at("messages")) conversation.messages.push_back(message_of(message));
  try {
    const ChatPrompt prompt = request.contains("history_variables")
                                  ? prompter.render_keeping_history(conversation, request["history_variables"])
                                  : prompter.render(conversation);
    const TemplateTraits& traits = prompter.traits();
    Json json{{"text", prompt.text.text},
              {"start", prompt.start},
              {"ends", find_message_ends(prompt.text, conversation)},
              {"syntax", Json::array({traits.shows_calls ? traits.syntax.calls->name : "",
                                      traits.reasons ? traits.syntax.reasoning->open : ""})}};
    json["call"] = traits.syntax.calls->name;
    for (const char* effort : {"none", "minimal", "low", "medium", "high", "xhigh", "max"}) {
      if (traits.reads_effort) json["efforts"][traits.efforts.variable()].push_back(traits.efforts.nearest_to(effort));
    }
    if (request.contains("reply")) {
      json["next"] = prompter.render_next_turn(conversation, message_of(request["reply"])).text;
    }
    return json;
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace samovar

int main(int count, char** arguments) {
  using namespace samovar;
  try {
    if (count != 3) fail("Usage: prompter_driver MODEL TEMPLATE_FILE");
    const Prompter prompter(ChatTemplate::load(Checkpoint::open(arguments[1]), arguments[2]));
    for (std::string line; std::getline(std::cin, line);) std::cout << answer(prompter, Json::parse(line)) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
