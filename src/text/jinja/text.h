// The bytes of a template's string, each of which remembers whether it came from a message. Every operation on
// strings builds its result from these few, so marks survive them all.
#pragma once

#include <string>
#include <string_view>

#include "text/jinja/budget.h"
#include "text/marked_text.h"

namespace samovar::jinja {

enum class Origin { template_itself, message };

class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::template_itself) { append(bytes, origin); }

  std::string_view bytes() const { return content_.text; }
  size_t size() const { return content_.text.size(); }
  Origin origin_at(size_t offset) const;
  bool has_marks() const { return !content_.from_messages.empty(); }

  // No argument may be, or point into, this text.
  void append(std::string_view bytes, Origin origin = Origin::template_itself);
  void append(const Text& other) { append(other, {0, other.size()}); }
  void append(const Text& other, ByteRange range);
  void append_repeated(std::string_view bytes, size_t count);

  Text part(ByteRange range) const;
  Text copy() const { return part({0, size()}); }
  MarkedText finish() && { return std::move(content_); }

 private:
  void mark(ByteRange range);

  MarkedText content_;
  Reservation memory_;
};

}  // namespace samovar::jinja
