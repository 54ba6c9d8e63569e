// The state of one for loop, which its body sees as `loop`.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace samovar::jinja {

class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  // `source` has items(). An item meets `condition`, if there is one, as late as possible: the body may change what
  // the condition reads.
  Loop(Value source, Condition condition, size_t depth);

  // Moves to the next item and gives it, or nothing at the end.
  std::optional<Value> advance();

  // Forgets the condition and the recursion, which may refer to things that end with the loop statement.
  void close() {
    condition_ = nullptr;
    recursion = nullptr;
  }

  Value attribute(const Value& name);
  size_t index() const { return visited_ - 1; }
  size_t depth() const { return depth_; }

  // Whether `values` differ from those of the previous call.
  bool changed(const List& values);

  Function recursion;  // empty unless the loop is recursive

 private:
  const List& kept() const { return filtered_ ? kept_ : source_.items(); }
  bool has_item(size_t index);

  Value source_;
  Condition condition_;
  bool filtered_;
  size_t depth_;
  size_t examined_ = 0;
  size_t visited_ = 0;
  List kept_;
  std::optional<Text> last_values_;  // printed, since the values themselves could hold this loop
  Reservation memory_;
};

}  // namespace samovar::jinja
