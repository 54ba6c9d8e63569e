// What the chat dialects read in the same way: content, tools and reasoning.
#pragma once

#include <span>

#include "server/api/fields.h"
#include "server/service/served_model.h"

namespace samovar::server {

// All but the messages and the tools.
Chat read_chat(const Fields& request, const ServedModel& model);

std::vector<Fields> read_message_list(const Fields& request, std::string_view key);
Role read_role(const Fields& message);

// The model reads only text. An image in the message that the user has just written is refused. Anywhere else it
// becomes a placeholder, since the client could never take it out of the history.
enum class OtherMedia { refused, replaced };

// Only the last of the messages that come from the user or from tools can be one that the user has just written.
size_t newest_input(std::span<const Fields> messages);

std::string read_part(const Fields& part, OtherMedia other_media);

// A string, or a list of parts, which are joined by line ends. Empty if there is neither.
std::string read_content(const Fields& holder, std::string_view key, OtherMedia other_media);

// The arguments of a call in the history, which clients give as text or as an object.
std::string read_arguments(const Fields& call, std::string_view key);

Tool read_tool(const Fields& function, std::string_view schema_key);

// OpenAI's, in the shapes of both its APIs.
ToolChoice read_tool_choice(const Fields& request);
void read_effort(const Fields& holder, std::string_view key, ReasoningOptions& reasoning);

}  // namespace samovar::server
