// The content of a message: a list of parts. Each is a text, the mark of a picture (picture_set.h), or a placeholder
// for media that the model cannot read.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace samovar {

struct Media {
  std::string type;    // as the client calls it, such as "image_url"
  std::string place;   // in the client's request, as in "messages[3].content[0]"
  std::string digest;  // SHA-256 of the part, which identifies it when the client sends it again
};

struct Part {
  std::string text;  // what the chat template sees; for media, a placeholder
  std::optional<Media> media;
  bool is_picture = false;
};

class Content {
 public:
  Content() = default;
  Content(std::string text) { add_part({std::move(text)}); }
  Content(const char* text) : Content(std::string(text)) {}
  Content(std::string placeholder, Media media) { add_part({std::move(placeholder), std::move(media)}); }

  static Content of_picture(std::string mark) {
    Content content;
    content.add_part({.text = std::move(mark), .is_picture = true});
    return content;
  }

  const std::vector<Part>& parts() const { return parts_; }
  bool empty() const {
    return std::ranges::all_of(parts_, [](const Part& part) { return part.text.empty(); });
  }

  void add(Content more) {
    for (Part& part : more.parts_) add_part(std::move(part));
  }

  // The parts' texts, joined by line ends. As in transformers, nothing separates a picture from its neighbours.
  std::string text() const {
    std::string joined;
    bool follows_picture = false;
    for (const Part& part : parts_) {
      append_with_separator(joined, follows_picture || part.is_picture ? "" : "\n", part.text);
      follows_picture = part.is_picture;
    }
    return joined;
  }

  // Joins all parts into one text part, and returns its text for editing. Placeholders and marks stay in it.
  std::string& flatten() {
    if (parts_.size() != 1 || parts_.front().media || parts_.front().is_picture) {
      Part joined{text()};
      parts_.resize(1);
      parts_.front() = std::move(joined);
    }
    return parts_.front().text;
  }

 private:
  void add_part(Part part) {
    if (!part.text.empty() || part.media) parts_.push_back(std::move(part));
  }

  std::vector<Part> parts_;
};

}  // namespace samovar
