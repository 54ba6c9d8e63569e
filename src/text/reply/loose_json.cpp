#include "text/reply/loose_json.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace samovar {
namespace {

constexpr size_t kDeepestValue = kDeepestJson - 10;  // leaves room for the message that will hold it
constexpr size_t kMostLooseKeys = 2000;

class LooseReader {
 public:
  LooseReader(std::string_view text, std::string_view quote) : rest_(text), quote_(quote) {}

  size_t left() const { return rest_.size(); }

  Reading value(Json& out, size_t depth) {
    if (at_end()) return Reading::cut_off;
    if (depth > kDeepestValue) return Reading::broken;
    if (take("{")) return members(out = Json::object(), "}", depth);
    if (take("[")) return members(out = Json::array(), "]", depth);
    return sees_quote() ? string(out) : word(out);
  }

 private:
  bool take(std::string_view wanted) {
    const bool found = rest_.starts_with(wanted);
    if (found) rest_.remove_prefix(wanted.size());
    return found;
  }

  // Skips white space.
  bool at_end() {
    rest_ = trimmed_start(rest_);
    return rest_.empty() || (rest_.size() < quote_.size() && quote_.starts_with(rest_));
  }

  bool sees_quote() const {
    return rest_.front() == '"' || rest_.front() == '\'' || (!quote_.empty() && rest_.starts_with(quote_));
  }

  Reading members(Json& out, std::string_view close, size_t depth) {
    while (!at_end()) {
      if (take(close)) return Reading::complete;
      Json key;
      if (const Reading reading = out.is_object() ? key_and_colon(key) : Reading::complete;
          reading != Reading::complete)
        return reading;
      Json inner;
      const Reading reading = value(inner, depth + 1);
      if (reading == Reading::complete || !inner.is_null()) {
        (out.is_object() ? member_to_write(out, key.get<std::string>()) : out.emplace_back()) = std::move(inner);
      }
      if (reading != Reading::complete) return reading;
      if (out.is_object() && out.size() > kMostLooseKeys) return Reading::broken;
      if (!at_end() && !take(",") && !rest_.starts_with(close)) return Reading::broken;
    }
    return Reading::cut_off;
  }

  Reading key_and_colon(Json& key) {
    if (sees_quote()) {
      if (const Reading reading = string(key); reading != Reading::complete) return reading;
    } else {
      const std::string_view name = rest_.substr(0, rest_.find_first_of(":,{}[]\"\n"));
      rest_.remove_prefix(name.size());
      key = trimmed(name);
    }
    if (at_end()) return Reading::cut_off;
    return take(":") ? Reading::complete : Reading::broken;
  }

  Reading string(Json& out) {
    if (!quote_.empty() && take(quote_)) {
      const std::string_view text = rest_.substr(0, rest_.find(quote_));
      rest_.remove_prefix(text.size());
      out = text;
      return take(quote_) ? Reading::complete : Reading::cut_off;
    }
    const char closing = rest_.front();
    std::string strict = "\"";
    for (rest_.remove_prefix(1); !rest_.empty() && rest_.front() != closing && !ends_in_escape();)
      copy_character(strict);
    out = parse_json(strict + '"', "A string");
    return take({&closing, 1}) ? Reading::complete : Reading::cut_off;
  }

  // Of the four that follow \u.
  size_t hex_digit_count() const {
    const std::string_view digits = rest_.substr(2, 4);
    return std::min(digits.find_first_not_of("0123456789abcdefABCDEF"), digits.size());
  }

  bool ends_in_escape() const {
    if (rest_.size() >= 6) return false;
    return rest_ == "\\" || (rest_.starts_with("\\u") && 2 + hex_digit_count() == rest_.size());
  }

  bool sees_escape() const {
    return rest_[1] == 'u' ? hex_digit_count() == 4 : contains(R"("\/bfnrt)", rest_.substr(1, 1));
  }

  // As strict JSON has it. A backslash that begins no escape stands for itself, as in a pattern or a path.
  void copy_character(std::string& strict) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    size_t size = 1;
    if (byte >= ' ' && byte != '"' && byte != '\\') {
      strict += rest_.front();
    } else if (rest_.starts_with("\\'")) {
      strict += '\'';
      size = 2;
    } else if (byte == '\\' && sees_escape()) {
      size = 2;
      strict += rest_.substr(0, size);
    } else {
      strict += fmt::format("\\u{:04x}", byte);
    }
    rest_.remove_prefix(size);
  }

  Reading word(Json& out) {
    const std::string text = lower_cased(rest_.substr(0, rest_.find_first_of(",:{}[]<\"' \t\r\n")));
    rest_.remove_prefix(text.size());
    if (rest_.empty()) return Reading::cut_off;
    Json parsed = Json::parse(text == "none" ? "null" : text, nullptr, false);
    if (parsed.is_discarded()) return Reading::broken;
    out = std::move(parsed);
    return Reading::complete;
  }

  std::string_view rest_;
  std::string_view quote_;
};

}  // namespace

LooseJson read_loose_json(std::string_view text, std::string_view quote) {
  LooseReader reader(text, quote);
  Json value;
  const Reading reading = reader.value(value, 0);
  return {reading, std::move(value), text.size() - reader.left()};
}

}  // namespace samovar
