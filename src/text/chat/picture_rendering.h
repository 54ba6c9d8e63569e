// Takes the marks of pictures (picture_set.h) through a chat template. In the rendered text a mark is of two kinds:
//
// - In the template's own text, it stands where the template wrote its placeholder, amid whatever surrounds that.
// - In text from a message, the template has only copied it, so what surrounds a placeholder is still to be added.
#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

// Like render_unrepaired(). The pictures of user messages go to the template as typed parts, as in transformers, if it
// then writes a placeholder for each. All others go as text.
MarkedText render_with_pictures(const ChatTemplate& chat_template, const TemplateTraits& traits,
                                const Conversation& conversation);

// Throws if a message has a picture that the prompt lacks.
void require_all_pictures(const MarkedText& prompt, const Conversation& conversation);

// Where the template itself has written `word`, in order.
std::vector<ByteRange> find_outside_messages(const MarkedText& prompt, std::string_view word);

}  // namespace samovar
