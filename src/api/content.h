// The content of messages in any dialect, as text. Whatever holds text reaches the prompt, also in a shape that nobody
// knows yet. Pictures, sound and other media become visible placeholders.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/fields.h"

namespace samovar {

// The media in the message that the user has just written. The user should hear that the model cannot read it. Media
// anywhere else is never refused, since the client could not take it out of its history.
struct NewMedia {
  struct Part {
    std::string place;
    std::string type;
    std::string digest;
  };

  std::vector<Part> parts;
  size_t text_size = 0;  // of that message
};

// Only the last of the messages that come from the user or from tools can be one that the user has just written.
size_t newest_input(std::span<const Fields> messages);

// `new_media` is null unless the part is in that message.
std::string read_part(const Fields& part, NewMedia* new_media = nullptr);

// A string, a part, or a list of parts, which are joined by line ends. Empty if there is none of these.
std::string read_content(const Fields& holder, std::string_view key, NewMedia* new_media = nullptr);

// An object of a type that no reader knows, as its type and lines of `key: value`, without ids and sealed data.
std::string read_unknown(const Fields& object, const std::string& type);

// Stands for something that the model cannot read. The reply's header names its type.
std::string placeholder_for(const Fields& part, const std::string& type);

}  // namespace samovar
