#include "engine/request.h"

#include "base/error.h"
#include "engine/media/media_layout.h"

namespace samovar {

void check_request(const Request& request, size_t context, size_t vocabulary_size) {
  if (request.prompt.empty())
    fail("The prompt is empty, and the model has no token to begin a text with. Give it some text.");
  if (request.prompt.size() > context) {
    fail("The prompt has {} tokens, but the context holds {}. Shorten the prompt or raise -c.", request.prompt.size(),
         context);
  }
  for (const TokenId token : request.prompt) {
    if (is_media_token(token) || index_of(token) < vocabulary_size) continue;
    fail("The prompt holds token {}, but the model's tokens are 0 to {}. The tokenizer does not belong to this model.",
         static_cast<int>(token), vocabulary_size - 1);
  }
  if (const MediaLayout media(request.prompt, request.media); !media.spans().empty()) {
    const size_t text_start = media.spans().back().end_slot();
    if (text_start == request.prompt.size()) fail("The prompt ends with a picture's rows. Add text after the picture.");
    if (request.logits_from < text_start)
      fail("A prompt with a picture has no log probabilities of its own. Ask only for those of the reply.");
  }
  if (request.shift_keep_tokens && *request.shift_keep_tokens >= context) {
    fail("A context shift cannot keep {} tokens of a context of {}. Lower --keep or raise -c.",
         *request.shift_keep_tokens, context);
  }
  request.sampling.check(vocabulary_size);
}

}  // namespace samovar
