// The request fields that all chat dialects parse alike: roles, reasoning settings, and chat template variables.
#pragma once

#include "api/fields.h"
#include "service/served_model.h"

namespace samovar {

// Reads everything about a chat except its messages and tools. Also sets the reasoning fields of `request`.
Chat read_chat(const Fields& body, const ServedModel& model, GenerationRequest& request);

std::vector<Fields> read_message_list(const Fields& body, std::string_view key);
Role read_role(const Fields& message);

// Returns the arguments of a past tool call as JSON text. Clients send them either as a string or as an object.
std::string read_arguments(const Fields& call, std::string_view key);

void read_effort(const Fields& parent, std::string_view key, ReasoningOptions& reasoning);

// Reads the `reasoning` object of a request, or of a configuration_update item.
void read_openai_reasoning(const Fields& options, ReasoningOptions& reasoning);

// Clears the reasoning before the last `count` turns. A turn begins with a message from the user.
void keep_reasoning_of_turns(size_t count, std::vector<Message>& messages);

// Appends the message unless it has neither content nor loaded tools, as after a tool change that changed nothing.
void add_unless_empty(Message message, std::vector<Message>& messages);

}  // namespace samovar
