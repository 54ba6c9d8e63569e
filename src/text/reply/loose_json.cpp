#include "text/reply/loose_json.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "text/long_integer.h"
#include "text/reply/declared_tool.h"

namespace samovar {
namespace {

constexpr size_t kDeepestValue = kDeepestJson - 10;  // leaves room for the message that will hold it
constexpr size_t kMaxLooseKeys = 2000;
constexpr size_t kLongestUnopenedString = 1000;
constexpr std::string_view kOpeningBrackets = "{[(";
constexpr std::string_view kClosingBrackets = "}])";

// Whether a string ends in something like `,key:`, and so seems to have run on into the next member.
bool ends_with_key(std::string_view text) {
  text = trimmed_end(text);
  if (!text.ends_with(':') && !text.ends_with('=')) return false;
  text.remove_suffix(1);
  while (!text.empty() && is_name_byte(text.back())) text.remove_suffix(1);
  text = trimmed_end(text);
  return text.ends_with(',') || text.ends_with('{');
}

bool holds_key(std::string_view text) {
  for (size_t end = 0; !text.empty(); text.remove_prefix(end)) {
    end = std::min(text.find_first_of(":="), text.size() - 1) + 1;
    if (ends_with_key(text.substr(0, end))) return true;
  }
  return false;
}

class LooseJsonParser {
 public:
  LooseJsonParser(Cursor& in, const JsonRepairOptions& options, bool keeps_digits)
      : in_(in), options_(options), keeps_digits_(keeps_digits) {}

  RepairedJson parse() {
    Json out;
    const Reading reading = value(out, 0);
    const bool is_unsafe = reading == Reading::complete && string_ran_on_ && defects_.any;
    return {is_unsafe ? Reading::broken : reading, std::move(out), defects_};
  }

 private:
  // Also skips white space.
  bool at_end() {
    in_ = in_.after_space();
    return in_.at_end();
  }

  bool sees_quote() const { return in_.sees_one_of("\"'") || in_.sees(options_.quote); }

  bool sees_end_marker() const {
    return std::ranges::any_of(options_.ends, [&](std::string_view marker) { return in_.sees(marker); });
  }

  bool sees_key() {
    const Cursor start = in_;
    Json key;
    const bool found = !at_end() && sees_quote() && key_and_colon(key, false) == Reading::complete;
    in_ = start;
    return found;
  }

  Reading value(Json& out, size_t depth) {
    if (at_end()) return Reading::cut_off;
    if (depth > kDeepestValue) return Reading::broken;
    if (!in_.sees_one_of(kOpeningBrackets)) return sees_quote() ? string(out) : word(out);
    const std::string_view open = in_.skip(1);
    const bool is_object = open != "[" || (depth == 0 && options_.is_object) || sees_key();
    defects_.any |= is_object && open != "{";
    const std::string_view close = kClosingBrackets.substr(kOpeningBrackets.find(open), 1);
    if (is_object && in_.after_space().sees("{")) return wrapped_object(out, close, depth);
    out = is_object ? Json::object() : Json::array();
    return members(out, close, depth);
  }

  // As in f({...}) or {{...}}.
  Reading wrapped_object(Json& out, std::string_view close, size_t depth) {
    defects_.any = true;
    const Reading reading = value(out, depth + 1);
    if (reading == Reading::complete && !in_.take_word(close)) defects_.lacks_bracket = true;
    return reading;
  }

  bool take_closing_bracket(std::string_view close) {
    if (!in_.sees_one_of(kClosingBrackets)) return false;
    if (in_.skip(1) != close) {
      defects_.any = defects_.wrong_bracket = true;
      ++wrong_brackets_;
    }
    return true;
  }

  // Whether an end marker, or the end of the text, closes this level in place of its missing bracket. A wrong bracket
  // seen earlier may really have closed an outer level, so each lets the end of the text close one more.
  bool closes_implicitly(size_t depth) {
    const bool closes =
        at_end() ? options_.text_end_closes && depth < options_.outer_brackets + wrong_brackets_ : sees_end_marker();
    if (closes) defects_.any = defects_.lacks_bracket = true;
    return closes;
  }

  Reading members(Json& out, std::string_view close, size_t depth) {
    for (bool lacks_comma = false; !at_end();) {
      if (take_closing_bracket(close)) return Reading::complete;
      defects_.wrong_bracket_within |= defects_.wrong_bracket;
      if (const Reading reading = member(out, lacks_comma, depth); reading != Reading::complete) return reading;
      const Cursor value_end = in_;
      if (closes_implicitly(depth)) return Reading::complete;
      lacks_comma = !in_.take(",") && !in_.sees_one_of(kClosingBrackets) && !in_.at_end();
      if (!lacks_comma) continue;
      // Text directly after a closing quote is more likely the rest of that string, after an unescaped quote, than a
      // new member after a missing comma.
      const bool touches = in_.since(value_end).empty() && !in_.sees_one_of(kOpeningBrackets);
      if (touches && (out.is_array() || (options_.quote.empty() && !sees_quote()))) return Reading::broken;
      defects_.any = true;
    }
    return Reading::cut_off;
  }

  Reading member(Json& out, bool lacks_comma, size_t depth) {
    Json key;
    if (out.is_object()) {
      if (const Reading reading = key_and_colon(key, lacks_comma); reading != Reading::complete) return reading;
    }
    Json inner;
    follows_missing_comma_ = lacks_comma;
    const Reading reading = value(inner, depth + 1);
    if (reading != Reading::complete && inner.is_null()) return reading;
    const size_t count = out.size();
    Json& place = out.is_object() ? member_to_write(out, key.get<std::string>()) : out.emplace_back();
    defects_.key_repeats |= out.size() == count && place != inner;
    place = std::move(inner);
    return out.is_object() && out.size() > kMaxLooseKeys ? Reading::broken : reading;
  }

  Reading key_and_colon(Json& key, bool lacks_comma) {
    if (sees_quote()) {
      if (const Reading reading = string(key); reading != Reading::complete) return reading;
    } else {
      const std::string_view name = trimmed(in_.take_until_one_of(":=,{}[]()<\"'\n"));
      if (name.empty() || (lacks_comma && !std::ranges::all_of(name, is_name_byte))) return Reading::broken;
      key = name;
    }
    if (at_end()) return Reading::cut_off;
    defects_.any |= in_.sees("=");
    return in_.take(":") || in_.take("=") ? Reading::complete : Reading::broken;
  }

  Reading string(Json& out) {
    if (in_.take(options_.quote)) return raw_string(out);
    const char special[] = {in_.skip(1).front(), '\\'};
    std::string text(in_.take_until_one_of({special, 2}));
    while (in_.take("\\")) {
      append_escape(text);
      text += in_.take_until_one_of({special, 2});
    }
    out = std::move(text);
    return in_.take({special, 1}) ? Reading::complete : Reading::cut_off;
  }

  // Reads what follows a backslash. A backslash that begins no escape is kept, as in a regex or a Windows path.
  void append_escape(std::string& text) {
    constexpr std::string_view kLetters = "\"'\\/bfnrt";
    constexpr std::string_view kMeanings = "\"'\\/\b\f\n\r\t";
    if (in_.at_end()) return;
    if (const size_t index = kLetters.find(in_.peek(1).front()); index != std::string_view::npos) {
      in_.skip(1);
      text += kMeanings[index];
      return;
    }
    const Cursor start = in_;
    if (!take_code(in_)) {
      text += '\\';
      return;
    }
    // Consecutive \u escapes are decoded together, because two may form a surrogate pair.
    for (Cursor next = in_; next.take("\\") && take_code(next);) in_ = next;
    if (!in_.at_end()) text += parse_json(fmt::format(R"("\{}")", in_.since(start)), "A string").get<std::string>();
  }

  // A `u` and four hexadecimal digits, or as many as the text still has.
  static bool take_code(Cursor& in) {
    if (!in.sees("u") || in.peek(5).find_first_not_of("0123456789abcdefABCDEF", 1) != std::string_view::npos)
      return false;
    in.skip(5);
    return true;
  }

  Reading raw_string(Json& out) {
    const Cursor start = in_;
    const std::string_view text = in_.take_until(options_.quote);
    if (unclosed_string(start, text, out)) return Reading::complete;
    out = text;
    string_ran_on_ |= ends_with_key(text);
    return in_.take(options_.quote) ? Reading::complete : Reading::cut_off;
  }

  // Ends a string that lacks its closing quote at the brace that ends the call, if nothing else can be meant.
  bool unclosed_string(Cursor at, std::string_view text, Json& out) {
    if (options_.ends.empty()) return false;
    const std::string end = fmt::format("}}{}", options_.ends.front());
    const size_t size = text.find(end);
    if (size == std::string_view::npos) return false;
    const std::string_view after = trimmed(text.substr(size + end.size()));
    const bool call_ends = after.empty() ? in_.at_end() && options_.text_end_closes
                                         : after.starts_with(options_.next_call) && ends_with_key(after);
    text = text.substr(0, size);
    const auto is_paired = [&](char open, char close) {
      return std::ranges::count(text, open) == std::ranges::count(text, close);
    };
    if (!call_ends || contains(text, options_.next_call) || holds_key(text)) return false;
    if (!is_paired('{', '}') || !is_paired('[', ']')) return false;
    out = at.skip(size);
    in_ = at;
    defects_.any = defects_.lacks_quote = true;
    return true;
  }

  Reading word(Json& out) {
    const Cursor start = in_;
    const std::string text = lower_cased(in_.take_until_one_of(",:{}[]()<\"'` \t\r\n"));
    if (in_.at_end()) return Reading::cut_off;
    Json parsed = Json::parse(text == "none" ? "null" : text, nullptr, false);
    if (parsed.is_discarded() || in_.sees(options_.quote)) return unopened_string(start, out);
    if (!parsed.is_number_float()) {
      out = std::move(parsed);
    } else if (keeps_digits_) {
      out = Json::binary({text.begin(), text.end()});
    } else {
      out = long_integer_from(text).value_or(parsed);
    }
    return Reading::complete;
  }

  // Where the quote is a marker, as in Gemma 4, models leave out the opening one, or both around a single word.
  Reading unopened_string(const Cursor& start, Json& out) {
    if (options_.quote.empty() || follows_missing_comma_) return Reading::broken;
    defects_.any = true;
    Cursor next = start;
    const std::string_view text = next.take_until_one_of("<{}[]", kLongestUnopenedString);
    if (!text.empty() && !holds_key(text) && next.take(options_.quote) && next.after_space().sees_one_of(",}])")) {
      out = text;
      in_ = next;
      return Reading::complete;
    }
    const std::string_view word = in_.since(start);
    const auto is_plain = [](char byte) { return is_name_byte(byte) || byte == '.' || byte == '/'; };
    if (word.empty() || !std::ranges::all_of(word, is_plain) || !in_.sees_one_of(",}])")) return Reading::broken;
    out = word;
    return contains("-0123456789", word.substr(0, 1)) ? Reading::broken : Reading::complete;
  }

  Cursor& in_;
  const JsonRepairOptions& options_;
  bool keeps_digits_;
  JsonDefects defects_;
  size_t wrong_brackets_ = 0;
  bool follows_missing_comma_ = false;
  // A string may have lost its closing quote. If so, all later opening and closing quotes were read as each other.
  bool string_ran_on_ = false;
};

}  // namespace

LooseJson read_loose_json(std::string_view text) {
  bool reached_end = false;
  const Cursor start(text, reached_end);
  Cursor in = start;
  RepairedJson parsed = LooseJsonParser(in, {}, false).parse();
  return {parsed.defects.any ? Reading::broken : parsed.reading, std::move(parsed.value), in.since(start).size()};
}

RepairedJson read_repaired_json(Cursor& in, const JsonRepairOptions& options) {
  return LooseJsonParser(in, options, true).parse();
}

}  // namespace samovar
