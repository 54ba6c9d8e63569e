// Reshapes a conversation into one that a template accepts, losing no text. A repair looks at a message and its
// neighbours only, so a conversation that grows keeps its prefix.
#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

Conversation repaired_for(const TemplateTraits& traits, Conversation conversation);

}  // namespace samovar
