#include "text/jinja/text.h"

#include <algorithm>

#include "base/error.h"

namespace samovar::jinja {
namespace {

auto first_mark_ending_after(const std::vector<ByteRange>& marks, size_t offset) {
  return std::partition_point(marks.begin(), marks.end(), [&](ByteRange mark) { return mark.end <= offset; });
}

[[noreturn]] void fail_too_long() { fail("a string or the output grows beyond {}", format_bytes(kLongestText)); }

}  // namespace

Origin Text::origin_at(size_t offset) const {
  const auto found = first_mark_ending_after(content_.from_messages, offset);
  return found != content_.from_messages.end() && found->begin <= offset ? Origin::message : Origin::template_itself;
}

void Text::append(std::string_view bytes, Origin origin) {
  Budget::spend_on_bytes(bytes.size());
  if (bytes.empty()) return;
  if (bytes.size() > kLongestText - size()) fail_too_long();
  memory_.grow(bytes.size());
  content_.text += bytes;
  if (origin == Origin::message) mark({size() - bytes.size(), size()});
}

void Text::append(const Text& other, ByteRange range) {
  if (range.begin >= range.end) return Budget::spend();
  const size_t start = size();
  append(other.bytes().substr(range.begin, range.end - range.begin));
  const std::vector<ByteRange>& marks = other.content_.from_messages;
  for (auto it = first_mark_ending_after(marks, range.begin); it != marks.end() && it->begin < range.end; ++it) {
    mark({std::max(it->begin, range.begin) - range.begin + start, std::min(it->end, range.end) - range.begin + start});
  }
}

void Text::append_repeated(std::string_view bytes, size_t count) {
  if (bytes.empty()) return;
  if (count > kLongestText / bytes.size()) fail_too_long();
  for (size_t i = 0; i < count; ++i) append(bytes);
}

Text Text::part(ByteRange range) const {
  Text result;
  result.append(*this, range);
  return result;
}

void Text::mark(ByteRange range) {
  std::vector<ByteRange>& marks = content_.from_messages;
  if (!marks.empty() && marks.back().end == range.begin) {
    marks.back().end = range.end;
    return;
  }
  Budget::spend();
  memory_.grow(sizeof(ByteRange));
  marks.push_back(range);
}

}  // namespace samovar::jinja
