#include "text/json.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "base/error.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "text/long_integer.h"

namespace samovar {
namespace {

constexpr size_t kMaxJsonValues = 2'000'000;
// Inserting a key compares it with every earlier key of its object. This limit allows one object of 10,000 keys.
constexpr size_t kMaxKeyComparisons = 50'000'000;
constexpr size_t kFewKeys = 64;
constexpr size_t kEscapeSize = 6;  // of \uXXXX

// The top six bits of the code unit in a \uXXXX escape at the start of `text`: 0xD800 for a high surrogate and 0xDC00
// for a low one. Returns 0 if there is no such escape.
unsigned escape_high_bits(std::string_view text) {
  unsigned code = 0;
  if (text.size() < kEscapeSize || !text.starts_with("\\u")) return 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeSize, code, 16);
  return code & 0xFC00U;
}

// Rewrites each unpaired surrogate escape as \ufffd, in the string whose content begins at `at`. Returns the position
// of the closing quote, or the end of the text.
size_t replace_lone_surrogates(std::string& text, size_t at) {
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] != '\\') continue;
    const std::string_view rest = std::string_view(text).substr(at++);
    const unsigned high_bits = escape_high_bits(rest);
    if (high_bits == 0xD800 && escape_high_bits(rest.substr(kEscapeSize)) == 0xDC00) {
      at += kEscapeSize;
    } else if (high_bits == 0xD800 || high_bits == 0xDC00) {
      text.replace(at + 1, 4, "fffd");
    }
  }
  return at;
}

void sanitize_and_check_limits(std::string& text, std::string_view what) {
  std::vector<size_t> keys{0};  // the number of keys so far, for each open bracket
  size_t values = 0;
  size_t comparisons = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\0') fail("{} is not valid JSON, at byte {}.", what, at + 1);  // nlohmann would stop parsing here
    if (c == '"') at = replace_lone_surrogates(text, at + 1);
    if (c == '[' || c == '{') keys.push_back(0);
    if ((c == ']' || c == '}') && keys.size() > 1) keys.pop_back();
    if (c == ',' || c == '[' || c == '{') ++values;
    if (c == ':') comparisons += keys.back()++;
    if (keys.size() > kDeepestJson + 1) fail("{} nests more than {} deep.", what, kDeepestJson);
    if (values > kMaxJsonValues) fail("{} holds more than {} values.", what, kMaxJsonValues);
    if (comparisons > kMaxKeyComparisons) fail("{} has too many keys in its objects.", what);
  }
}

// Grows the storage by moving the values. std::vector would copy the members instead, because their keys are const.
void make_room_for_member(Json::object_t& members) {
  if (members.size() < members.capacity()) return;
  Json::object_t grown;
  grown.reserve(2 * members.size() + 1);
  for (auto& [name, value] : members) grown.emplace_back(name, std::move(value));
  members.swap(grown);
}

// A SAX handler that builds the tree. Unlike nlohmann's own, it keeps the digits of long integers, and never copies
// members when an object grows. With those copies, a deeply nested text of 3 MB would take a minute to parse.
class JsonBuilder {
 public:
  JsonBuilder(Json& root, std::string_view what) : next_(&root), what_(what) {}

  bool null() { return put(nullptr); }
  bool boolean(bool value) { return put(value); }
  bool number_integer(int64_t value) { return put(value); }
  bool number_unsigned(uint64_t value) { return put(value); }
  bool number_float(double value, const std::string& text) { return put(long_integer_from(text).value_or(value)); }
  bool string(std::string& value) { return put(std::move(value)); }
  bool binary(Json::binary_t&) { return false; }
  bool start_object(size_t) { return put(Json::object()); }
  bool start_array(size_t) { return put(Json::array()); }
  bool end_object() { return end_array(); }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool key(const std::string& name) {
    auto& [object, key_indexes] = open_.back();
    auto& members = object->get_ref<Json::object_t&>();
    if (members.size() < kFewKeys) {
      next_ = &member_to_write(*object, name);
      return true;
    }
    while (key_indexes.size() < members.size())
      key_indexes.emplace(members.data()[key_indexes.size()].first, key_indexes.size());
    const auto [place, is_new] = key_indexes.try_emplace(name, members.size());
    if (is_new) {
      make_room_for_member(members);
      members.emplace_back(name, nullptr);
    }
    next_ = &members.data()[place->second].second;
    return true;
  }

  bool parse_error(size_t byte, const std::string&, const Json::exception& error) {
    if (dynamic_cast<const Json::out_of_range*>(&error) != nullptr) fail("{} holds a number that is too large.", what_);
    fail("{} is not valid JSON, at byte {}.", what_, byte);
  }

 private:
  bool put(Json value) {
    Json* parent = open_.empty() ? nullptr : open_.back().value;
    Json& place = parent != nullptr && parent->is_array() ? parent->emplace_back() : *next_;
    place = std::move(value);
    if (place.is_structured()) open_.push_back({&place});
    return true;
  }

  struct OpenValue {
    Json* value;
    std::map<std::string, size_t> key_indexes;  // each key's index, once there are too many for a linear search
  };

  std::vector<OpenValue> open_;
  Json* next_;  // where the next value goes outside an array: the root, or the member of the last key read
  std::string_view what_;
};

bool holds_long_integer(const Json& json) {
  return json.is_structured() ? std::any_of(json.begin(), json.end(), holds_long_integer) : is_long_integer(json);
}

std::string dump_plain(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// `gap` follows each comma and colon.
void append_json(std::string& text, const Json& json, std::string_view gap) {
  if (!json.is_structured()) {
    text += is_long_integer(json) ? digits_of(json) : dump_plain(json);
    return;
  }
  text += json.is_object() ? '{' : '[';
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item != json.begin()) text.append(",").append(gap);
    if (json.is_object()) text.append(dump_plain(item.key())).append(":").append(gap);
    append_json(text, item.value(), gap);
  }
  text += json.is_object() ? '}' : ']';
}

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  std::string sanitized = valid_utf8(without_byte_order_mark(text));
  sanitize_and_check_limits(sanitized, what);
  Json json;
  JsonBuilder builder(json, what);
  Json::sax_parse(sanitized, &builder);
  return json;
}

Json& member_to_write(Json& object, const std::string& key) {
  auto& members = object.get_ref<Json::object_t&>();
  make_room_for_member(members);
  return members[key];
}

std::string write_json(const Json& json) {
  if (!holds_long_integer(json)) return dump_plain(json);  // several times as fast as append_json
  std::string text;
  append_json(text, json, "");
  return text;
}

std::string write_spaced_json(const Json& json) {
  std::string text;
  append_json(text, json, " ");
  return text;
}

}  // namespace samovar
