// Puts the pictures of samovar_reply_options into the texts that they belong to.
#pragma once

#include <samovar.h>

#include <span>
#include <string>
#include <vector>

#include "runtime/model.h"
#include "text/chat/picture_set.h"

namespace samovar::library {

class GivenPictures {
 public:
  // Throws unless the model takes them, and they are in order within `text_count` texts.
  GivenPictures(const samovar_reply_options& options, size_t text_count, const Model& model);

  // The text with that index, with the marks of its pictures. Only the marks count as text from a message.
  MarkedText marked(std::string_view text, size_t index) const;

  const PictureSet& files() const { return files_; }

 private:
  std::span<const samovar_picture> given_;
  std::vector<std::string> marks_;  // one for each of given_
  PictureSet files_;
};

}  // namespace samovar::library
