// The string type of templates. It marks the bytes that came from chat messages (taint tracking), so that the tokenizer
// can refuse to read control tokens in them. Every string operation builds its result with the few methods here, so the
// marks survive all of them.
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

  // The arguments must not alias this Text.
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
  MemoryReservation memory_;
};

}  // namespace samovar::jinja
