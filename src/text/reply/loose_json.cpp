#include "text/reply/loose_json.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "text/long_integer.h"
#include "text/reply/declared_tool.h"

namespace samovar {
namespace {

constexpr size_t kDeepestValue = kDeepestJson - 10;  // leaves room for the message that will hold it
constexpr size_t kMostLooseKeys = 2000;
constexpr size_t kLongestUnopenedString = 1000;
constexpr std::string_view kOpeningBrackets = "{[(";
constexpr std::string_view kClosingBrackets = "}])";

// Whether the text ends as `,key:` does, and so seems to have run into the next member.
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

class LooseReader {
 public:
  LooseReader(Cursor& in, const JsonSetting& setting, bool keeps_digits)
      : in_(in), setting_(setting), keeps_digits_(keeps_digits) {}

  MendedJson read() {
    Json out;
    const Reading reading = value(out, 0);
    const bool is_unsafe = reading == Reading::complete && string_ran_on_ && slips_.any;
    return {is_unsafe ? Reading::broken : reading, std::move(out), slips_};
  }

 private:
  // Skips white space.
  bool at_end() {
    in_ = in_.after_space();
    return in_.at_end();
  }

  bool sees_quote() const { return in_.sees_one_of("\"'") || in_.sees(setting_.quote); }

  bool sees_end_marker() const {
    return std::ranges::any_of(setting_.ends, [&](std::string_view marker) { return in_.sees(marker); });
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
    const bool is_object = open != "[" || (depth == 0 && setting_.is_object) || sees_key();
    slips_.any |= is_object && open != "{";
    const std::string_view close = kClosingBrackets.substr(kOpeningBrackets.find(open), 1);
    if (is_object && in_.after_space().sees("{")) return wrapped_object(out, close, depth);
    out = is_object ? Json::object() : Json::array();
    return members(out, close, depth);
  }

  // As in f({...}) or {{...}}.
  Reading wrapped_object(Json& out, std::string_view close, size_t depth) {
    slips_.any = true;
    const Reading reading = value(out, depth + 1);
    if (reading == Reading::complete && !in_.take_word(close)) slips_.lacks_bracket = true;
    return reading;
  }

  bool take_closing_bracket(std::string_view close) {
    if (!in_.sees_one_of(kClosingBrackets)) return false;
    if (in_.skip(1) != close) {
      slips_.any = slips_.wrong_bracket = true;
      ++wrong_brackets_;
    }
    return true;
  }

  // A wrong bracket may be the right one of the level above, which then lacks its own.
  bool closes_unwritten(size_t depth) {
    const bool closes =
        at_end() ? setting_.text_end_closes && depth < setting_.outer_brackets + wrong_brackets_ : sees_end_marker();
    if (closes) slips_.any = slips_.lacks_bracket = true;
    return closes;
  }

  Reading members(Json& out, std::string_view close, size_t depth) {
    for (bool lacks_comma = false; !at_end();) {
      if (take_closing_bracket(close)) return Reading::complete;
      slips_.wrong_bracket_within |= slips_.wrong_bracket;
      if (const Reading reading = member(out, lacks_comma, depth); reading != Reading::complete) return reading;
      const Cursor value_end = in_;
      if (closes_unwritten(depth)) return Reading::complete;
      lacks_comma = !in_.take(",") && !in_.sees_one_of(kClosingBrackets) && !in_.at_end();
      if (!lacks_comma) continue;
      // What touches a string's quote is rather more of that string, after a quote that was not escaped.
      const bool touches = in_.since(value_end).empty() && !in_.sees_one_of(kOpeningBrackets);
      if (touches && (out.is_array() || (setting_.quote.empty() && !sees_quote()))) return Reading::broken;
      slips_.any = true;
    }
    return Reading::cut_off;
  }

  Reading member(Json& out, bool lacks_comma, size_t depth) {
    Json key;
    if (out.is_object()) {
      if (const Reading reading = key_and_colon(key, lacks_comma); reading != Reading::complete) return reading;
    }
    Json inner;
    follows_lost_comma_ = lacks_comma;
    const Reading reading = value(inner, depth + 1);
    if (reading != Reading::complete && inner.is_null()) return reading;
    const size_t count = out.size();
    Json& place = out.is_object() ? member_to_write(out, key.get<std::string>()) : out.emplace_back();
    slips_.key_repeats |= out.size() == count && place != inner;
    place = std::move(inner);
    return out.is_object() && out.size() > kMostLooseKeys ? Reading::broken : reading;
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
    slips_.any |= in_.sees("=");
    return in_.take(":") || in_.take("=") ? Reading::complete : Reading::broken;
  }

  Reading string(Json& out) {
    if (in_.take(setting_.quote)) return raw_string(out);
    const char special[] = {in_.skip(1).front(), '\\'};
    std::string text(in_.take_until_one_of({special, 2}));
    while (in_.take("\\")) {
      append_escape(text);
      text += in_.take_until_one_of({special, 2});
    }
    out = std::move(text);
    return in_.take({special, 1}) ? Reading::complete : Reading::cut_off;
  }

  // After a backslash. One that begins no escape stands for itself, as in a pattern or a path.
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
    // A character may take two codes.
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
    const std::string_view text = in_.take_until(setting_.quote);
    if (unclosed_string(start, text, out)) return Reading::complete;
    out = text;
    string_ran_on_ |= ends_with_key(text);
    return in_.take(setting_.quote) ? Reading::complete : Reading::cut_off;
  }

  // Ends a string that lacks its closing quote at the brace that ends the call, if nothing else can be meant.
  bool unclosed_string(Cursor at, std::string_view text, Json& out) {
    if (setting_.ends.empty()) return false;
    const std::string end = fmt::format("}}{}", setting_.ends.front());
    const size_t size = text.find(end);
    if (size == std::string_view::npos) return false;
    const std::string_view after = trimmed(text.substr(size + end.size()));
    const bool call_ends = after.empty() ? in_.at_end() && setting_.text_end_closes
                                         : after.starts_with(setting_.next_call) && ends_with_key(after);
    text = text.substr(0, size);
    const auto is_paired = [&](char open, char close) {
      return std::ranges::count(text, open) == std::ranges::count(text, close);
    };
    if (!call_ends || contains(text, setting_.next_call) || holds_key(text)) return false;
    if (!is_paired('{', '}') || !is_paired('[', ']')) return false;
    out = at.skip(size);
    in_ = at;
    slips_.any = slips_.lacks_quote = true;
    return true;
  }

  Reading word(Json& out) {
    const Cursor start = in_;
    const std::string text = lower_cased(in_.take_until_one_of(",:{}[]()<\"'` \t\r\n"));
    if (in_.at_end()) return Reading::cut_off;
    Json parsed = Json::parse(text == "none" ? "null" : text, nullptr, false);
    if (parsed.is_discarded() || in_.sees(setting_.quote)) return unopened_string(start, out);
    if (!parsed.is_number_float()) {
      out = std::move(parsed);
    } else if (keeps_digits_) {
      out = Json::binary({text.begin(), text.end()});
    } else {
      out = long_integer_from(text).value_or(parsed);
    }
    return Reading::complete;
  }

  // Where quotes are markers, models leave out the opening one, or both around a single word.
  Reading unopened_string(const Cursor& start, Json& out) {
    if (setting_.quote.empty() || follows_lost_comma_) return Reading::broken;
    slips_.any = true;
    Cursor next = start;
    const std::string_view text = next.take_until_one_of("<{}[]", kLongestUnopenedString);
    if (!text.empty() && !holds_key(text) && next.take(setting_.quote) && next.after_space().sees_one_of(",}])")) {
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
  const JsonSetting& setting_;
  bool keeps_digits_;
  JsonSlips slips_;
  size_t wrong_brackets_ = 0;
  bool follows_lost_comma_ = false;
  bool string_ran_on_ = false;  // perhaps: then every quote after it has been read the wrong way round
};

}  // namespace

LooseJson read_loose_json(std::string_view text) {
  bool reached_end = false;
  const Cursor start(text, reached_end);
  Cursor in = start;
  MendedJson read = LooseReader(in, {}, false).read();
  return {read.slips.any ? Reading::broken : read.reading, std::move(read.value), in.since(start).size()};
}

MendedJson read_mended_json(Cursor& in, const JsonSetting& setting) { return LooseReader(in, setting, true).read(); }

}  // namespace samovar
