// Operations on MarkedText that preserve its marks, the byte ranges that came from chat messages. The marks must
// survive splitting and normalization, so that a message can never produce a control token.
#pragma once

#include <string_view>

#include "text/marked_text.h"

namespace samovar {

// Whether `range` overlaps a byte that came from a message.
bool touches_message(const MarkedText& text, ByteRange range);

// Appends the bytes of `source` in the range `part`, with their marks.
void append_part(MarkedText& target, const MarkedText& source, ByteRange part);

void append_text(MarkedText& target, std::string_view text, bool from_message);

inline std::string_view part_of(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

}  // namespace samovar
