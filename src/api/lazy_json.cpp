#include "api/lazy_json.h"

#include <algorithm>
#include <utility>

#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kLargestPiece = 16 * kKiB;  // approximate

// Whether `json` can be serialized in one call: it holds no placeholder, and its count of values plus its bytes of
// strings fit in `room`. That size is subtracted from `room`.
bool is_one_piece(const Json& json, size_t& room) {
  const size_t size = 1 + (json.is_string() ? json.get_ref<const std::string&>().size() : 0);
  if (json.is_binary() || size > room) return false;
  room -= size;
  return !json.is_structured() ||
         std::all_of(json.begin(), json.end(), [&](const Json& item) { return is_one_piece(item, room); });
}

// Writes a JSON string in pieces, each of which ends at a UTF-8 character boundary.
void write_long_text(std::string_view text, const TextSink& sink) {
  const auto is_continuation_byte = [&](size_t at) { return (static_cast<uint8_t>(text[at]) & 0xC0U) == 0x80; };
  sink("\"");
  while (!text.empty()) {
    size_t size = std::min(text.size(), kLargestPiece);
    while (size < std::min(text.size(), kLargestPiece + 3) && is_continuation_byte(size)) ++size;
    const std::string quoted = write_json(text.substr(0, size));
    sink(std::string_view(quoted).substr(1, quoted.size() - 2));
    text.remove_prefix(size);
  }
  sink("\"");
}

}  // namespace

// Placeholders are JSON binary values. An empty one stands for a lazy list, and its subtype is the list's number. Any
// other is written as its raw bytes, which is also how text/long_integer.h represents a long integer.
Json LazyJson::add(List list) {
  lists_.emplace(list_count_, std::move(list));
  return Json::binary({}, list_count_++);
}

Json LazyJson::list(size_t count, ItemMaker item) { return add({count, std::move(item), false}); }
Json LazyJson::reusable_list(size_t count, ItemMaker item) { return add({count, std::move(item), true}); }
Json LazyJson::verbatim(std::string_view text) { return Json::binary({text.begin(), text.end()}); }

void LazyJson::write_list(uint64_t number, const TextSink& sink) {
  const List& list = lists_.at(number);
  sink("[");
  for (size_t i = 0; i < list.count; ++i) {
    if (i > 0) sink(",");
    write(list.item(i), sink);
  }
  sink("]");
  if (!list.is_reusable) lists_.erase(number);
}

void LazyJson::write(const Json& json, const TextSink& sink) {
  if (size_t room = kLargestPiece; is_one_piece(json, room)) return sink(write_json(json));
  if (json.is_string()) return write_long_text(json.get_ref<const std::string&>(), sink);
  if (json.is_binary()) {
    const Json::binary_t& bytes = json.get_binary();
    if (bytes.empty() && bytes.has_subtype()) return write_list(bytes.subtype(), sink);
    return sink({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  sink(json.is_object() ? "{" : "[");
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item != json.begin()) sink(",");
    if (json.is_object()) sink(write_json(item.key()) + ":");
    write(*item, sink);
  }
  sink(json.is_object() ? "}" : "]");
}

}  // namespace samovar
