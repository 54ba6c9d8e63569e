// The content of messages in any dialect, as parts. Whatever holds text reaches the prompt, also in a shape that nobody
// knows yet. Pictures, sound and other media become visible placeholders.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/fields.h"
#include "text/chat/content.h"

namespace samovar {

// The media in the message that the user has just written. The user should hear that the model cannot read it. Media
// anywhere else is never refused, since the client could not take it out of its history.
struct NewMedia {
  static NewMedia in(const Content& content);

  std::vector<Media> parts;
  size_t text_size = 0;  // of that message
};

// Only the last of the messages that come from the user or from tools can be one that the user has just written.
size_t newest_input(std::span<const Fields> messages);

// One part of the client's. A document or a search result may hold several.
Content read_part(const Fields& part);

// A string, a part, or a list of parts. Empty if there is none of these.
Content read_content(const Fields& holder, std::string_view key);

// An object of a type that no reader knows, as its type and lines of `key: value`, without ids and sealed data.
std::string read_unknown(const Fields& object, const std::string& type);

// Stands for something that the model cannot read. The reply's header names its type.
std::string placeholder_for(const Fields& part, const std::string& type);

}  // namespace samovar
