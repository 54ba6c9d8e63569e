// The state of one for loop, which its body sees as the variable `loop` (jinja2's LoopContext).
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace samovar::jinja {

class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  // `source` must have items(). `condition` is the optional loop filter, as in `for x in xs if x`. It is evaluated
  // lazily, item by item, because the loop's body may change what it reads.
  Loop(Value source, Condition condition, size_t depth);

  // Advances to the next item and returns it, or nullopt at the end.
  std::optional<Value> advance();

  // Call this when the for statement ends. It drops both callbacks, which refer to that statement's local variables,
  // while a namespace may keep this object alive for longer.
  void close() {
    condition_ = nullptr;
    recursion = nullptr;
  }

  Value attribute(const Value& name);
  size_t index() const { return visited_ - 1; }
  size_t depth() const { return depth_; }

  // Whether `values` differ from those of the previous call.
  bool changed(const List& values);

  Function recursion;  // implements loop(items); empty unless the loop is recursive

 private:
  const List& kept() const { return filtered_ ? kept_ : source_.items(); }
  bool has_item(size_t index);

  Value source_;
  Condition condition_;
  bool filtered_;
  size_t depth_;
  size_t examined_ = 0;              // items of source_ that the condition has been evaluated on
  size_t visited_ = 0;               // items that advance() has returned
  List kept_;                        // the examined items that met the condition
  std::optional<Text> last_values_;  // for changed(); a repr, since the values could refer back to this loop
  MemoryReservation memory_;
};

}  // namespace samovar::jinja
