// What the chat dialects read in the same way: roles, reasoning, and what the template is told.
#pragma once

#include "api/fields.h"
#include "service/served_model.h"

namespace samovar {

// All but the messages and the tools. It also sets the order's own fields about reasoning.
Chat read_chat(const Fields& body, const ServedModel& model, GenerationRequest& request);

std::vector<Fields> read_message_list(const Fields& body, std::string_view key);
Role read_role(const Fields& message);

// The arguments of a call in the history, which clients give as text or as an object.
std::string read_arguments(const Fields& call, std::string_view key);

void read_effort(const Fields& holder, std::string_view key, ReasoningOptions& reasoning);

// The object `reasoning`, of a request or of a configuration_update item.
void read_openai_reasoning(const Fields& options, ReasoningOptions& reasoning);

// Clears the reasoning before the last `count` turns. A turn begins with a message from the user.
void keep_reasoning_of_turns(size_t count, std::vector<Message>& messages);

// For the message that stands for a change of tools or settings, which may have changed nothing.
void add_unless_empty(Message message, std::vector<Message>& messages);

}  // namespace samovar
