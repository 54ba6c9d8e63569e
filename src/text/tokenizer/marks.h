// Keeps track of the bytes that came from messages while text is cut and rewritten.
#pragma once

#include <string_view>

#include "text/marked_text.h"

namespace samovar {

bool touches_message(const MarkedText& text, ByteRange range);

// Appends a part of `source` with its marks.
void append_part(MarkedText& target, const MarkedText& source, ByteRange part);

void append_text(MarkedText& target, std::string_view text, bool from_message);

inline std::string_view part_of(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

}  // namespace samovar
