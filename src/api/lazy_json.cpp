#include "api/lazy_json.h"

#include <algorithm>
#include <utility>

#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kLargestPiece = 16 * kKiB;  // about

// Whether it holds no stand-in, and its values and texts number less than `room`, which is reduced by them.
bool is_one_piece(const Json& json, size_t& room) {
  const size_t size = 1 + (json.is_string() ? json.get_ref<const std::string&>().size() : 0);
  if (json.is_binary() || size > room) return false;
  room -= size;
  return !json.is_structured() ||
         std::all_of(json.begin(), json.end(), [&](const Json& item) { return is_one_piece(item, room); });
}

void write_long_text(std::string_view text, const TextSink& sink) {
  const auto goes_on_with_character = [&](size_t at) { return (static_cast<uint8_t>(text[at]) & 0xC0U) == 0x80; };
  sink("\"");
  while (!text.empty()) {
    size_t size = std::min(text.size(), kLargestPiece);
    while (size < std::min(text.size(), kLargestPiece + 3) && goes_on_with_character(size)) ++size;
    const std::string quoted = write_json(text.substr(0, size));
    sink(std::string_view(quoted).substr(1, quoted.size() - 2));
    text.remove_prefix(size);
  }
  sink("\"");
}

}  // namespace

// An empty binary value stands for the list that its subtype numbers. Any other is written as its bytes, as a long
// integer is.
Json LazyJson::add(List list) {
  lists_.emplace(list_count_, std::move(list));
  return Json::binary({}, list_count_++);
}

Json LazyJson::list(size_t count, ItemMaker item) { return add({count, std::move(item), false}); }
Json LazyJson::lasting_list(size_t count, ItemMaker item) { return add({count, std::move(item), true}); }
Json LazyJson::verbatim(std::string_view text) { return Json::binary({text.begin(), text.end()}); }

void LazyJson::write_list(uint64_t number, const TextSink& sink) {
  const List& list = lists_.at(number);
  sink("[");
  for (size_t i = 0; i < list.count; ++i) {
    if (i > 0) sink(",");
    write(list.item(i), sink);
  }
  sink("]");
  if (!list.lasts) lists_.erase(number);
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
