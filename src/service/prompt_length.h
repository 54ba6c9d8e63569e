// Refuses a text that is far longer than the context, at a cost that follows the context and not the text.
#pragma once

#include <string_view>

#include "service/served_model.h"

namespace samovar {

// Throws PromptTooLong, with an estimated count, if the text's start alone has twice the context's tokens. A text that
// passes may still be too long. `subject` is as in "the prompt".
void refuse_if_far_too_long(std::string_view text, std::string_view subject, const ServedModel& model);

// The same for a chat that may not be cut, before it is rendered. A template may drop any message but the last.
void refuse_if_last_message_is_far_too_long(const GenerationRequest& request, const ServedModel& model);

}  // namespace samovar
