#include "service/picture_prompt.h"

#include <utility>

#include "base/sha256.h"
#include "base/strings.h"
#include "media/picture_file.h"
#include "text/chat/picture_rendering.h"
#include "text/tokenizer/message_marks.h"

namespace samovar {
namespace {

const VisionModel& required_vision(const Model& model) {
  if (model.vision() == nullptr) fail("{}", model.why_no_vision());
  return *model.vision();
}

// The texts before and after a picture's placeholder that the chat template has not written.
std::pair<std::string_view, std::string_view> missing_around(const MarkedText& prompt, ByteRange mark,
                                                             const VisionModel& vision) {
  if (!touches_message(prompt, mark)) return {};
  const std::string_view marker = vision.marker;
  const size_t at = marker.find(vision.placeholder);
  ensure(at != std::string_view::npos, "a vision model's marker holds its placeholder");
  return {marker.substr(0, at), marker.substr(at + vision.placeholder.size())};
}

// Text is tokenized only when rows end it, because a picture's own text may merge with its neighbours.
class PromptBuilder {
 public:
  explicit PromptBuilder(const Model& model) : tokenizer_(model.tokenizer()), vision_(required_vision(model)) {}

  void add_text(const MarkedText& source, ByteRange part) { append_part(pending_, source, part); }

  void add_picture(const MarkedText& source, const PictureSet::Mark& mark) {
    const PictureFile& file = *mark.file;
    const PictureLayout layout = layout_of(file);
    PromptPicture picture{.input = {.file = file.bytes,
                                    .digest = sha256_of(file.hash + vision_.settings),
                                    .row_count = layout.row_count(),
                                    .grid_columns = layout.grid_columns},
                          .place = file.place,
                          .mark_end = mark.range.end};
    const auto [before, after] = missing_around(source, mark.range, vision_);
    pending_.text += before;
    size_t rows = 0;
    for (const PictureLayout::Piece& piece : layout.pieces) {
      pending_.text += piece.text;
      if (piece.row_count == 0) continue;
      tokenize_pending();
      if (rows == 0) picture.first_token = prompt_.tokens.size();
      prompt_.tokens.insert(prompt_.tokens.end(), piece.row_count, kMediaToken);
      rows += piece.row_count;
      picture.end_token = prompt_.tokens.size();
    }
    pending_.text += after;
    picture.text_end = prompt_.text.size() + pending_.text.size();
    prompt_.pictures.push_back(std::move(picture));
  }

  TextPrompt finish() && {
    tokenize_pending();
    return std::move(prompt_);
  }

 private:
  PictureLayout layout_of(const PictureFile& file) const {
    try {
      return vision_.layout_of(size_of_picture(*file.bytes));
    } catch (const Error& error) {
      refuse_picture(file.place, error);
    }
  }

  void tokenize_pending() {
    const MarkedText text = std::exchange(pending_, {});
    if (prompt_.tokens.empty()) {
      prompt_.tokens = tokenizer_.encode_chat(text);
    } else {
      tokenizer_.encode_more_chat(text, prompt_.tokens);
    }
    prompt_.text += text.text;
  }

  const Tokenizer& tokenizer_;
  const VisionModel& vision_;
  MarkedText pending_;
  TextPrompt prompt_;
};

}  // namespace

void refuse_picture(std::string_view place, const Error& cause) {
  fail("'{}' cannot be used. {}", place, cause.what());
}

TextPrompt encode_prompt(const MarkedText& prompt, const PictureSet& pictures, const Model& model) {
  const std::vector<PictureSet::Mark> marks = pictures.marks_in(prompt.text);
  if (marks.empty()) return {model.tokenizer().encode_chat(prompt)};
  PromptBuilder builder(model);
  size_t done = 0;
  for (const PictureSet::Mark& mark : marks) {
    builder.add_text(prompt, {std::exchange(done, mark.range.end), mark.range.begin});
    builder.add_picture(prompt, mark);
  }
  builder.add_text(prompt, {done, prompt.text.size()});
  return std::move(builder).finish();
}

std::string with_placeholders(const MarkedText& prompt, const PictureSet& pictures, const Model& model) {
  std::string text;
  size_t done = 0;
  for (const PictureSet::Mark& mark : pictures.marks_in(prompt.text)) {
    const VisionModel& vision = required_vision(model);
    text += part_of(prompt.text, {std::exchange(done, mark.range.end), mark.range.begin});
    text += touches_message(prompt, mark.range) ? vision.marker : vision.placeholder;
  }
  text.append(prompt.text, done);
  return text;
}

std::optional<MarkedText> with_marks(const std::string& text, std::span<const std::string> marks, const Model& model) {
  const VisionModel& vision = required_vision(model);
  const bool has_markers = contains(text, kMediaMarker);
  const std::vector<ByteRange> places = find_outside_messages({text}, has_markers ? kMediaMarker : vision.placeholder);
  if (places.size() != marks.size()) return std::nullopt;
  MarkedText prompt;
  size_t done = 0;
  for (size_t i = 0; i < marks.size(); ++i) {
    prompt.text += part_of(text, {std::exchange(done, places[i].end), places[i].begin});
    append_text(prompt, marks[i], has_markers);
  }
  prompt.text.append(text, done);
  return prompt;
}

}  // namespace samovar
