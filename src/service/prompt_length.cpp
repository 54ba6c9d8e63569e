#include "service/prompt_length.h"

#include <algorithm>

#include "base/strings.h"

namespace samovar {

// Tokenizes prefixes of doubling length. A prefix's tokens differ from the whole text's only near the cut, which the
// margin of a whole context covers.
void refuse_if_far_too_long(std::string_view text, std::string_view subject, const ServedModel& model) {
  constexpr size_t kMinTokensCounted = 16'384;  // tokens
  const size_t context = model.model().context();
  const size_t most = std::max(2 * context, kMinTokensCounted);
  for (size_t size = 4 * most; size < text.size(); size *= 2) {
    const size_t count = model.tokenizer().encode(text.substr(0, size), {.add_special = false}).size();
    if (count <= most) continue;
    const size_t estimate = count * text.size() / size;
    throw PromptTooLong({estimate, context},
                        fmt::format("The request exceeds the available context size. This model's maximum context "
                                    "length is {} tokens, but {} has about {} tokens. Shorten it.",
                                    context, subject, estimate));
  }
}

void refuse_if_last_message_is_far_too_long(const GenerationRequest& request, const ServedModel& model) {
  const Chat* chat = std::get_if<Chat>(&request.input);
  if (chat == nullptr || chat->conversation.messages.empty() || request.prompt_cut.max_tokens != SIZE_MAX) return;
  const Message& last = chat->conversation.messages.back();
  if (last.role != Role::assistant) refuse_if_far_too_long(trimmed(last.content.text()), "the last message", model);
}

}  // namespace samovar
