// The runtime values of templates, modelled on Python's. Copies of a Value share their content by reference counting.
//
// Reference counts never form a cycle: only a namespace can be mutated once it is shared, and a Value does not own its
// namespace (Globals does). Values nest at most kDeepestValue deep, so destroying one cannot overflow the stack.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace samovar::jinja {

class Dict;
class List;
class Loop;
class Value;
struct Arguments;

using Function = std::function<Value(const Arguments&)>;

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,  // Python's float
  string,
  markup,  // a string after `safe` or `escape`; a plain string joined to it with + is HTML-escaped
  list,
  tuple,
  range,
  view,       // a dict's keys, values or items
  generator,  // the result of `map` or `select`: always truthy, has no length, and is consumed by reading
  dict,
  name_space,
  loop,
  function,
};

class Value {
 public:
  Value() = default;  // undefined
  explicit Value(Text text, Kind kind = Kind::string);
  explicit Value(List items, Kind kind = Kind::list);
  explicit Value(Dict dict);

  // `name` is the variable or key that was not found.
  static Value undefined(const Value& name);
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool value) { return {Kind::boolean, value ? 1 : 0}; }
  static Value integer(int64_t value) { return {Kind::integer, value}; }
  static Value real(double value);
  // An integer that does not fit in 64 bits. It is a float in arithmetic, but prints exactly, as `digits`.
  static Value long_integer(double value, std::string_view digits);
  static Value string(std::string_view bytes, Origin origin = Origin::template_itself);
  static Value pair(Value first, Value second);
  static Value name_space(Dict& attributes);
  // `held` is a value that the loop or the function keeps alive. It counts toward the result's nesting depth.
  static Value loop(std::shared_ptr<Loop> loop, const Value& held);
  static Value function(Function function, const Value& held);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integer() || is(Kind::real); }
  bool is_string() const { return is(Kind::string) || is(Kind::markup); }
  bool is_indexable() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_truthy() const;
  bool is_same_object(const Value& other) const;

  // These throw if the value has another kind.
  int64_t as_integer() const;
  double as_real() const;
  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const List& items() const;
  const Dict& dict() const;
  Dict& attributes() const;
  Loop& as_loop() const;
  const Function& as_function() const;

  // The name that an undefined value was looked up by, or the digits of a long integer. Empty for any other value.
  std::string_view spelling() const;

  // Returns a value whose items() are those that a for loop would visit. Consumes up to `most` items of a generator.
  Value to_sequence(size_t most = kLongestList) const;
  size_t length() const;

  // Append to a string or a list, with copy on write. Appending is in place if no other value shares the content, so
  // that building up a result takes linear time.
  void extend(const Text& tail);
  void extend(const List& tail);

  // Describes the value for an error message: "a list", "none", "the undefined 'name'".
  std::string describe() const;
  [[noreturn]] void fail_expected(std::string_view expected) const;

 private:
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}
  void track_depth(const Value& inner);

  Kind kind_ = Kind::undefined;
  uint8_t depth_ = 0;             // how deeply values nest inside this one
  int64_t number_ = 0;            // an integer, or a float's bits
  std::shared_ptr<void> object_;  // a Text, List, Dict, Loop or Function, depending on kind_
};

class List {
 public:
  void push(Value value);

  size_t size() const { return values_.size() - first_; }
  bool empty() const { return size() == 0; }
  const Value& operator[](size_t index) const { return values_[first_ + index]; }
  const Value* begin() const { return values_.data() + first_; }
  const Value* end() const { return values_.data() + values_.size(); }
  std::span<Value> writable() { return std::span(values_).subspan(first_); }
  Value take_first() { return std::move(values_[first_++]); }

 private:
  std::vector<Value> values_;
  size_t first_ = 0;  // items before this index were removed by take_first()
  MemoryReservation memory_;
};

// A dict that keeps insertion order, as Python's does.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  void set(const Value& key, Value value);
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }

  // The entries as (key, value) tuples.
  List pairs() const;

 private:
  // Both return size() if the key is absent.
  size_t position_of(const Value& key) const;
  size_t position_of(std::string_view key) const;

  std::vector<Entry> entries_;
  std::map<std::string_view, size_t> positions_;  // an index of the string keys; built only for a large dict
  MemoryReservation memory_;
};

struct Arguments {
  List positional;
  Dict keywords;
};

// Python's ==.
bool equal(const Value& left, const Value& right);

// Quotes a name or key for an error message, and truncates a long one.
std::string quote(std::string_view name);

}  // namespace samovar::jinja
