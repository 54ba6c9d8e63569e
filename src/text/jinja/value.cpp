#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/log.h"
#include "text/jinja/characters.h"

namespace samovar::jinja {
namespace {

// The approximate size of an allocation's bookkeeping and reference counts, for the memory budget.
constexpr size_t kObjectOverhead = 128;
constexpr size_t kFewKeys = 8;  // a Dict up to this size is searched linearly

// Moves `content` to a reference-counted allocation, and charges the overhead to the budget.
template <class Content>
std::shared_ptr<void> make_object(Content content) {
  struct Object {
    Content content;
    MemoryReservation memory;
  };
  Budget::spend(2);
  auto object = std::make_shared<Object>();
  object->content = std::move(content);
  object->memory.grow(kObjectOverhead);
  return {object, &object->content};
}

void check_hashable(const Value& key) {
  if (key.is(Kind::list) || key.is(Kind::dict)) fail("{} cannot be a key", key.describe());
}

bool equal_bytes(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  Budget::spend_on_bytes(left.size());
  return left == right;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.size() == right.size() && std::all_of(left.begin(), left.end(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

Value::Value(Text text, Kind kind) : kind_(kind), object_(make_object(std::move(text))) {}

Value::Value(List items, Kind kind) : kind_(kind) {
  for (const Value& item : items) track_depth(item);
  object_ = make_object(std::move(items));
}

Value::Value(Dict dict) : kind_(Kind::dict) {
  for (const Dict::Entry& entry : dict) {
    track_depth(entry.key);
    track_depth(entry.value);
  }
  object_ = make_object(std::move(dict));
}

void Value::track_depth(const Value& inner) {
  if (inner.depth_ >= kDeepestValue) DepthGuard::fail_too_deep(kDeepestValue, "values");
  depth_ = std::max<uint8_t>(depth_, inner.depth_ + 1);
}

Value Value::undefined(const Value& name) {
  Value result;
  if (name.is_string()) result.object_ = name.object_;
  return result;
}

Value Value::real(double value) { return {Kind::real, std::bit_cast<int64_t>(value)}; }

Value Value::long_integer(double value, std::string_view digits) {
  Value result = real(value);
  result.object_ = make_object(Text(digits));
  return result;
}

Value Value::string(std::string_view bytes, Origin origin) { return Value(Text(bytes, origin)); }

Value Value::pair(Value first, Value second) {
  List items;
  items.push(std::move(first));
  items.push(std::move(second));
  return Value(std::move(items), Kind::tuple);
}

Value Value::name_space(Dict& attributes) {
  Value result(Kind::name_space, 0);
  result.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), &attributes);
  return result;
}

Value Value::loop(std::shared_ptr<Loop> loop, const Value& held) {
  Value result(Kind::loop, 0);
  result.track_depth(held);
  result.object_ = std::move(loop);
  return result;
}

Value Value::function(Function function, const Value& held) {
  Value result(Kind::function, 0);
  result.track_depth(held);
  result.object_ = make_object(std::move(function));
  return result;
}

bool Value::is_truthy() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return as_real() != 0;
  if (is_string()) return !bytes().empty();
  if (is_indexable() || is(Kind::view)) return !items().empty();
  return !is(Kind::dict) || !dict().empty();
}

bool Value::is_same_object(const Value& other) const {
  return kind_ == other.kind_ && number_ == other.number_ && object_ == other.object_;
}

int64_t Value::as_integer() const {
  if (!is_integer()) fail_expected("an integer");
  return number_;
}

double Value::as_real() const {
  if (!is_number()) fail_expected("a number");
  return is(Kind::real) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
}

const Text& Value::text() const {
  if (!is_string()) fail_expected("a string");
  return *static_cast<const Text*>(object_.get());
}

const List& Value::items() const {
  if (!has_items()) fail_expected("a list");
  return *static_cast<const List*>(object_.get());
}

const Dict& Value::dict() const {
  if (!is(Kind::dict)) fail_expected("a dict");
  return *static_cast<const Dict*>(object_.get());
}

Dict& Value::attributes() const {
  if (!is(Kind::name_space)) fail_expected("a namespace");
  return *static_cast<Dict*>(object_.get());
}

Loop& Value::as_loop() const {
  if (!is(Kind::loop)) fail_expected("a loop");
  return *static_cast<Loop*>(object_.get());
}

const Function& Value::as_function() const {
  if (!is(Kind::function)) fail_expected("a function");
  return *static_cast<const Function*>(object_.get());
}

std::string_view Value::spelling() const {
  const bool spelled = (is(Kind::undefined) || is(Kind::real)) && object_ != nullptr;
  return spelled ? static_cast<const Text*>(object_.get())->bytes() : std::string_view();
}

Value Value::to_sequence(size_t most) const {
  if (is_indexable() || is(Kind::view)) return *this;
  List visited;
  if (is(Kind::generator)) {
    List& rest = *static_cast<List*>(object_.get());
    while (!rest.empty() && visited.size() < most) visited.push(rest.take_first());
  } else if (is(Kind::dict)) {
    for (const Dict::Entry& entry : dict()) visited.push(entry.key);
  } else if (is_string()) {
    for_each_character(bytes(), [&](Character one) { visited.push(Value(text().part({one.begin, one.end}))); });
  } else if (!is(Kind::undefined)) {
    fail_expected("something to loop over");
  }
  return Value(std::move(visited));
}

size_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is_string()) return count_characters(bytes());
  if (is(Kind::dict)) return dict().size();
  if (!is_indexable() && !is(Kind::view)) fail_expected("something with a length");
  return items().size();
}

void Value::extend(const Text& tail) {
  if (object_.use_count() > 1) object_ = make_object(text().copy());
  static_cast<Text*>(object_.get())->append(tail);
}

void Value::extend(const List& tail) {
  if (object_.use_count() > 1) {
    List own;
    for (const Value& item : items()) own.push(item);
    object_ = make_object(std::move(own));
  }
  for (const Value& item : tail) {
    track_depth(item);
    static_cast<List*>(object_.get())->push(item);
  }
}

std::string Value::describe() const {
  static constexpr std::array<std::string_view, 16> kNames = {"an undefined value",
                                                              "none",
                                                              "a boolean",
                                                              "an integer",
                                                              "a float",
                                                              "a string",
                                                              "a string",
                                                              "a list",
                                                              "a tuple",
                                                              "a range",
                                                              "a view",
                                                              "a generator",
                                                              "a dict",
                                                              "a namespace",
                                                              "a loop",
                                                              "a function"};
  if (is(Kind::undefined) && !spelling().empty()) return "the undefined " + quote(spelling());
  return std::string(kNames[static_cast<size_t>(kind_)]);
}

void Value::fail_expected(std::string_view expected) const { fail("expected {}, but found {}", expected, describe()); }

void List::push(Value value) {
  if (values_.size() == kLongestList) fail("a list grows beyond {} items", kLongestList);
  Budget::spend();
  memory_.grow(sizeof(Value));
  values_.push_back(std::move(value));
}

void Dict::set(const Value& key, Value value) {
  const size_t position = position_of(key);
  if (position < size()) {
    entries_[position].value = std::move(value);
    return;
  }
  memory_.grow(sizeof(Entry) + kObjectOverhead / 2);
  entries_.push_back({key, std::move(value)});
  if (size() <= kFewKeys) return;
  for (size_t i = size() == kFewKeys + 1 ? 0 : position; i < size(); ++i) {
    if (entries_[i].key.is_string()) positions_.emplace(entries_[i].key.bytes(), i);
  }
}

size_t Dict::position_of(std::string_view key) const {
  if (size() > kFewKeys) {
    Budget::spend_on_bytes(key.size() * std::bit_width(size()));
    const auto found = positions_.find(key);
    return found != positions_.end() ? found->second : size();
  }
  const auto matches = [&](const Entry& entry) { return entry.key.is_string() && equal_bytes(entry.key.bytes(), key); };
  return std::find_if(begin(), end(), matches) - begin();
}

size_t Dict::position_of(const Value& key) const {
  if (key.is_string()) return position_of(key.bytes());
  check_hashable(key);
  return std::find_if(begin(), end(), [&](const Entry& entry) { return equal(entry.key, key); }) - begin();
}

const Value* Dict::find(const Value& key) const {
  const size_t position = position_of(key);
  return position < size() ? &entries_[position].value : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  const size_t position = position_of(key);
  return position < size() ? &entries_[position].value : nullptr;
}

List Dict::pairs() const {
  List result;
  for (const Entry& entry : entries_) result.push(Value::pair(entry.key, entry.value));
  return result;
}

bool equal(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_string() && right.is_string()) return equal_bytes(left.bytes(), right.bytes());
  if (left.is_integer() && right.is_integer()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.is_same_object(right)) return true;
  if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict());
  if (!left.is_indexable() && !left.is(Kind::view)) return false;
  return std::equal(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(), equal);
}

std::string quote(std::string_view name) {
  constexpr size_t kMaxCharacters = 60;
  const std::string_view shown = name.substr(0, offset_of_character(name, kMaxCharacters));
  return fmt::format("'{}{}'", escape_controls(shown), shown.size() < name.size() ? "..." : "");
}

}  // namespace samovar::jinja
