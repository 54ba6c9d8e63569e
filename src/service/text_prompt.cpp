#include "service/text_prompt.h"

#include <algorithm>

namespace samovar {

std::vector<MediaInput> TextPrompt::media() const {
  std::vector<MediaInput> inputs(pictures.size());
  std::ranges::transform(pictures, inputs.begin(), &PromptPicture::input);
  return inputs;
}

void PromptCut::apply(TextPrompt& prompt) const {
  std::vector<TokenId>& tokens = prompt.tokens;
  if (tokens.size() <= max_tokens) return;
  size_t cut = keeps_start ? max_tokens : tokens.size() - max_tokens;
  for (const PromptPicture& picture : prompt.pictures) {
    if (picture.first_token < cut && cut < picture.end_token)
      cut = keeps_start ? picture.first_token : picture.end_token;
  }
  const size_t first = keeps_start ? 0 : cut;
  const size_t end = keeps_start ? cut : tokens.size();
  tokens.resize(end);
  tokens.erase(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(first));
  std::erase_if(prompt.pictures,
                [&](const PromptPicture& picture) { return picture.first_token < first || picture.end_token > end; });
  for (PromptPicture& picture : prompt.pictures) {
    picture.first_token -= first;
    picture.end_token -= first;
  }
  prompt.is_cut = true;
}

}  // namespace samovar
