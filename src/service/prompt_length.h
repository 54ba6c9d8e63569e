// Refuses a text that is far longer than the context without tokenizing all of it. The cost is proportional to the
// context, not to the text.
#pragma once

#include <string_view>

#include "service/served_model.h"

namespace samovar {

// Throws PromptTooLong, with an estimated count, if a prefix of the text already has twice the context's tokens. A text
// that passes may still be too long. `subject` names the text in the error, as in "the prompt".
void refuse_if_far_too_long(std::string_view text, std::string_view subject, const ServedModel& model);

// The same check before a chat is rendered, unless the request allows truncation. It looks only at the last message,
// because a template may drop any other.
void refuse_if_last_message_is_far_too_long(const GenerationRequest& request, const ServedModel& model);

}  // namespace samovar
