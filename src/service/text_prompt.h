// A prompt as the engine takes it: tokens, among which each picture has the media token for each of its rows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/media/media_layout.h"

namespace samovar {

struct PromptPicture {
  MediaInput input;
  std::string place;       // see PictureFile
  size_t first_token = 0;  // its first row
  size_t end_token = 0;    // after its last row; the tokens between the two need not all be rows
  size_t mark_end = 0;     // the byte at which its mark ended, in the text that was encoded
  size_t text_end = 0;     // the same place in TextPrompt::text
};

struct TextPrompt {
  std::vector<TokenId> tokens;
  std::string text;     // for replies that echo the prompt; rows have no text
  bool is_cut = false;  // whether a PromptCut has truncated it
  std::vector<PromptPicture> pictures;

  std::vector<MediaInput> media() const;
  CacheText cache_text() const { return cache_text_of(tokens, media()); }
};

// Prompt truncation, for a client that would rather lose a part of its prompt than be refused.
struct PromptCut {
  size_t max_tokens = SIZE_MAX;
  bool keeps_start = false;  // otherwise the end is kept

  // Leaves `text` as it is. A picture that the cut would go through is dropped whole.
  void apply(TextPrompt& prompt) const;
};

}  // namespace samovar
