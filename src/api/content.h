// Parses the content of a message, in any dialect, into parts. All text reaches the prompt, even from a part of an
// unknown type. Media that the model cannot read become visible placeholders.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/fields.h"
#include "text/chat/content.h"

namespace samovar {

// The unreadable media in the message that the user has just written. It is refused, so that the user learns that the
// model cannot read it (see refused_media.h). Media elsewhere is never refused, because the client could not remove it
// from its history.
struct NewMedia {
  static NewMedia in(const Content& content);

  std::vector<Media> parts;
  size_t text_size = 0;  // bytes of text in that message
};

// Returns the index of the last message from the user or a tool, or messages.size() if there is none. Only that message
// can be one that the user has just written.
size_t newest_input(std::span<const Fields> messages);

// Reads one of the client's content parts. A document or a search result may become several parts.
Content read_part(const Fields& part);

// Reads `parent[key]`, which is a string, a part, or a list of parts. The result is empty if the key is absent.
Content read_content(const Fields& parent, std::string_view key);

// Renders an object of an unknown type as its type and lines of `key: value`, without ids and encrypted data.
std::string read_unknown(const Fields& object, const std::string& type);

// Returns the text that replaces a part which the model cannot read, and reports the part's type as left out.
std::string placeholder_for(const Fields& part, const std::string& type);

}  // namespace samovar
