// From a text with the marks of pictures (text/chat/picture_rendering.h) to tokens. Only the pictures' headers are
// read.
#pragma once

#include <span>
#include <string_view>

#include "runtime/model.h"
#include "service/text_prompt.h"
#include "text/chat/picture_set.h"

namespace samovar {

// What stands for a picture in a prompt that goes through no chat template, as in llama.cpp.
constexpr std::string_view kMediaMarker = "<__media__>";

// Tokenizer::encode_chat(), with each mark replaced by the texts and rows that the model has for a picture of that
// size. The result has a `text` only if it has pictures. Throws for a picture that the model cannot take.
TextPrompt encode_prompt(const MarkedText& prompt, const PictureSet& pictures, const Model& model);

// The prompt as the chat template of a vision model writes it: with a placeholder for each picture.
std::string with_placeholders(const MarkedText& prompt, const PictureSet& pictures, const Model& model);

// For a prompt without a chat template: puts the marks, in order, in place of kMediaMarker or, if the text has none, of
// the model's own placeholder. Returns nothing if their numbers differ.
std::optional<MarkedText> with_marks(const std::string& text, std::span<const std::string> marks, const Model& model);

// Throws the error of a picture's decoder or layout again, with the picture's place.
[[noreturn]] void refuse_picture(std::string_view place, const Error& cause);

}  // namespace samovar
