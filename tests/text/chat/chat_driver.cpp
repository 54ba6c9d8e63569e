// chat_driver MODEL [TEMPLATE_FILE]: answers each line of JSON on standard input with one line of JSON.
//
// A request has `messages`, and may have `tools`, `variables`, `add_generation_prompt` and `now`. With `simple`, its
// messages are passed as ChatMessage. An answer has `text`, `marks` and `stop_texts`, or else `error`.
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "text/chat/chat_template.h"

namespace samovar {
namespace {

using Json = nlohmann::ordered_json;

MarkedText render(const ChatTemplate& chat, const Json& request) {
  const auto find = [&](const char* key) { return request.contains(key) ? &request.at(key) : nullptr; };
  ChatInput input{request.at("messages"), find("tools"), find("variables"),
                  request.value("add_generation_prompt", true)};
  if (const Json* now = find("now")) input.now = now->get<std::time_t>();
  if (!request.contains("simple")) return chat.render(input);
  std::vector<ChatMessage> messages;
  for (const Json& message : input.messages) messages.push_back({message.at("role"), message.at("content")});
  return chat.render(messages, input.add_generation_prompt);
}

Json answer(const ChatTemplate& chat, const Json& request) {
  try {
    const MarkedText prompt = render(chat, request);
    Json marks = Json::array();
    for (const ByteRange range : prompt.from_messages) marks.push_back({range.begin, range.end});
    return {{"text", prompt.text}, {"marks", marks}, {"stop_texts", chat.stop_texts()}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace samovar

int main(int count, char** arguments) {
  using namespace samovar;
  try {
    if (count < 2) fail("Usage: chat_driver MODEL [TEMPLATE_FILE]");
    const auto file = count > 2 ? std::optional<std::filesystem::path>(arguments[2]) : std::nullopt;
    const ChatTemplate chat = ChatTemplate::load(Checkpoint::open(arguments[1]), file);
    for (std::string line; std::getline(std::cin, line);) std::cout << answer(chat, Json::parse(line)) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
