#include "library/pictures.h"

#include <tuple>

#include "base/utf8.h"
#include "library/arguments.h"
#include "text/tokenizer/message_marks.h"

namespace samovar::library {

GivenPictures::GivenPictures(const samovar_reply_options& options, size_t text_count, const Model& model) {
  if (options.picture_count == 0) return;
  if (model.vision() == nullptr) refuse("{}", model.why_no_vision());
  given_ = {&required(options.pictures, "pictures"), options.picture_count};
  for (size_t i = 0; i < given_.size(); ++i) {
    const samovar_picture& picture = given_[i];
    const std::string place = fmt::format("pictures[{}]", i);
    if (picture.message >= text_count) refuse("'{}.message' must be less than {}.", place, text_count);
    if (i > 0 && std::tie(picture.message, picture.offset) < std::tie(given_[i - 1].message, given_[i - 1].offset))
      refuse("'{}' has a place before the picture that it follows. Put them in order.", place);
    const char* const bytes = &required(static_cast<const char*>(picture.file), place + ".file");
    marks_.push_back(files_.add({bytes, picture.count}, place));
  }
}

MarkedText GivenPictures::marked(std::string_view text, size_t index) const {
  MarkedText result;
  size_t done = 0;
  for (size_t i = 0; i < given_.size(); ++i) {
    if (given_[i].message != index) continue;
    const size_t offset = given_[i].offset;
    if (offset > text.size() || (offset < text.size() && character_count(text.substr(offset, 1)) == 0))
      refuse("'pictures[{}].offset' must lie between two characters of its text, or at one of its ends.", i);
    result.text += part_of(text, {std::exchange(done, offset), offset});
    append_text(result, marks_[i], true);
  }
  result.text += text.substr(done);
  return result;
}

}  // namespace samovar::library
