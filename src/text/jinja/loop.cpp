#include "text/jinja/loop.h"

#include "text/jinja/printing.h"

namespace samovar::jinja {

Loop::Loop(Value source, Condition condition, size_t depth)
    : source_(std::move(source)), condition_(std::move(condition)), filtered_(condition_ != nullptr), depth_(depth) {
  memory_.grow(sizeof(Loop));
}

bool Loop::has_item(size_t index) {
  while (condition_ && index >= kept_.size() && examined_ < source_.items().size()) {
    const Value& item = source_.items()[examined_++];
    if (condition_(item)) kept_.push(item);
  }
  return index < kept().size();
}

std::optional<Value> Loop::advance() {
  if (!has_item(visited_)) return std::nullopt;
  return kept()[visited_++];
}

Value Loop::attribute(const Value& name) {
  const std::string_view wanted = name.bytes();
  const auto count = [](size_t number) { return Value::integer(static_cast<int64_t>(number)); };
  const auto length = [&] {
    has_item(kLongestList);
    return kept().size();
  };
  if (wanted == "index0") return count(index());
  if (wanted == "index") return count(index() + 1);
  if (wanted == "first") return Value::boolean(index() == 0);
  if (wanted == "last") return Value::boolean(!has_item(index() + 1));
  if (wanted == "length") return count(length());
  if (wanted == "revindex0") return count(length() - index() - 1);
  if (wanted == "revindex") return count(length() - index());
  if (wanted == "depth0") return count(depth_);
  if (wanted == "depth") return count(depth_ + 1);
  if (wanted == "previtem" && index() > 0) return kept()[index() - 1];
  if (wanted == "nextitem" && has_item(index() + 1)) return kept()[index() + 1];
  return Value::undefined(name);
}

bool Loop::changed(const List& values) {
  Text printed;
  for (const Value& value : values) {
    print_repr(value, printed);
    printed.append(",");
  }
  const bool differs = !last_values_ || last_values_->bytes() != printed.bytes();
  last_values_ = std::move(printed);
  return differs;
}

}  // namespace samovar::jinja
