#include "text/tokenizer/message_marks.h"

#include <algorithm>

namespace samovar {
namespace {

auto first_mark_ending_after(const MarkedText& text, size_t offset) {
  return std::ranges::upper_bound(text.from_messages, offset, {}, &ByteRange::end);
}

}  // namespace

bool touches_message(const MarkedText& text, ByteRange range) {
  const auto mark = first_mark_ending_after(text, range.begin);
  return mark != text.from_messages.end() && mark->begin < range.end;
}

void append_part(MarkedText& target, const MarkedText& source, ByteRange part) {
  size_t at = part.begin;
  const auto copy_up_to = [&](size_t end, bool from_message) {
    end = std::clamp(end, at, part.end);
    append_text(target, part_of(source.text, {at, end}), from_message);
    at = end;
  };
  for (auto mark = first_mark_ending_after(source, at); mark != source.from_messages.end() && at < part.end; ++mark) {
    copy_up_to(mark->begin, false);
    copy_up_to(mark->end, true);
  }
  copy_up_to(part.end, false);
}

void append_text(MarkedText& target, std::string_view text, bool from_message) {
  const size_t begin = target.text.size();
  target.text += text;
  if (!from_message || text.empty()) return;
  if (target.from_messages.empty() || target.from_messages.back().end != begin) target.from_messages.push_back({begin});
  target.from_messages.back().end = target.text.size();
}

}  // namespace samovar
