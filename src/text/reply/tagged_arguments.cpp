#include "text/reply/tagged_arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "text/grammar/schema.h"
#include "text/reply/loose_json.h"

namespace samovar {
namespace {

constexpr size_t kMaxTaggedArguments = 2000;
// Unlimited look-ahead from each tag would take quadratic time.
constexpr size_t kMaxLookaheadMarkers = 8;
constexpr size_t kLongestTag = 64;

// Between tags, only the schema tells the number 1 from the text "1".
Json typed_value(std::string_view text, unsigned types) {
  if (types == json_type::string) return text;
  const std::string padded = std::string(text) + " ";
  bool reached_end = false;
  Cursor in(padded, reached_end);
  RepairedJson parsed = read_repaired_json(in);
  if (parsed.reading != Reading::complete || !in.after_space().at_end() || parsed.value.is_string()) return text;
  if (parsed.defects.key_repeats) return text;
  if ((types & json_type::string) == 0) return std::move(parsed.value);
  const unsigned type =
      parsed.value.is_binary() ? type_of(Json::parse(write_json(parsed.value))) : type_of(parsed.value);
  return (types & type) != 0 && !parsed.defects.any ? std::move(parsed.value) : Json(text);
}

bool take_repeated(Cursor& in, std::string_view word) {
  size_t count = 0;
  while (count < kMaxLookaheadMarkers && in.take_word(word)) ++count;
  return count > 0;
}

class TaggedArgumentParser {
 public:
  TaggedArgumentParser(Cursor& in, const CallMarkup& markup, const DeclaredTool& tool)
      : in_(in), markup_(markup), tool_(tool), element_(markup.value_close.substr(2, markup.value_close.size() - 3)) {}

  TaggedArguments parse() {
    while (!result_.is_cut_off && result_.values.size() < kMaxTaggedArguments) {
      result_.closers = markup_.take_closers(in_);
      result_.is_ambiguous |= result_.closers.continues_after_close;
      closes_twice_ |= result_.closers.closes_value;
      const std::optional<std::string> key = take_key(in_);
      if (!key) break;
      argument(*key);
    }
    // A missing tag and quoted markup can each be recognized alone, but not both in one call.
    result_.is_ambiguous |= result_.has_unclosed_value && (quotes_markup_ || closes_twice_);
    result_.is_ambiguous |= quotes_markup_ && !result_.closers.has_innermost;
    result_.is_ambiguous |= result_.values.size() == kMaxTaggedArguments;
    result_.is_ambiguous |=
        std::ranges::any_of(maybe_swallowed_keys_, [&](const std::string& key) { return is_missing(key); });
    return std::move(result_);
  }

 private:
  // The value being parsed, and the markup that has been opened inside it.
  struct Value {
    Cursor start;
    bool has_own_lines;    // the value begins on a new line, so real tags have lines of their own
    size_t calls = 0;      // quoted calls that are still open
    size_t arguments = 0;  // opening tags laid out like real ones, which must be closed inside the value
    size_t mentions = 0;   // other opening tags, which need not be closed
    bool opens_within_line = false;
  };

  bool is_missing(const std::string& key) const { return tool_.keys().contains(key) && !result_.values.contains(key); }

  // Consumes a key, up to the start of its value. Any one of the tags around the key may be missing or repeated.
  std::optional<std::string> take_key(Cursor& from) const {
    Cursor in = from;
    const bool is_opened = take_repeated(in, markup_.key_open);
    if (!is_opened && markup_.value_open.empty()) return {};
    in = in.after_space();
    std::string key(trimmed(in.take_until_one_of(fmt::format("<>\n{}", markup_.key_close.front()), kLongestName)));
    if (key.size() > 2 && key.starts_with('"') && key.ends_with('"')) key = key.substr(1, key.size() - 2);
    bool is_key = false;
    if (markup_.value_open.empty()) {
      is_key = in.take(markup_.key_close) || (in.sees("\n") && tool_.keys().contains(key));
    } else {
      const bool is_closed = take_repeated(in, markup_.key_close);
      const bool has_value = in.take_word(markup_.value_open);
      is_key = is_opened ? is_closed || has_value : is_closed && has_value && !contains(key, " ");
    }
    if (!is_key || key.empty()) return {};
    from = in;
    return key;
  }

  bool sees_key(Cursor in) const { return take_key(in).has_value(); }

  // Consumes a call's head (its opening markers and name), if an argument or the call's end comes next.
  bool take_call_head(Cursor& from) const {
    Cursor in = from;
    if (in.take_longest(markup_.openers).empty()) return false;
    in.take_longest(markup_.openers);
    if (CallMarkup::take_name(in).empty()) return false;
    in.take_longest(markup_.header);
    if (Cursor next = in; !sees_key(in) && next.take_longest(markup_.call_closers).empty()) return false;
    from = in;
    return true;
  }

  // Inside a value, only a head in the syntax's exact form begins a call. Otherwise `<tool_call> tags` at the end of an
  // unclosed value would count as a quoted call, and swallow the arguments after it.
  bool take_exact_call_head(Cursor& from) const {
    Cursor next = from;
    std::string_view opener = next.take_longest(markup_.openers);
    if (const std::string_view inner = next.take_longest(markup_.openers); !inner.empty()) opener = inner;
    return markup_.syntax->open.ends_with(opener) && !next.sees_one_of(kWhiteSpace) && take_call_head(from);
  }

  // Skips a call's head in backticks. Documentation shows how a call begins that way, and never closes the call.
  bool skip_code_span(const Value& value) {
    if (!in_.since(value.start).ends_with('`')) return false;
    Cursor next = in_;
    if (!take_call_head(next)) return false;
    const std::string_view rest = next.take_until_one_of("`\n", kLongestName);
    if (!next.sees("`") || contains(rest, markup_.value_close)) return false;
    in_ = next;
    return true;
  }

  // If a closing tag occurs twice, either the model repeated it, or the first one is the end of the value's text.
  // Returns whether the value gives a reason to suspect the latter.
  bool has_ambiguous_end(const Value& value, std::string_view text) const {
    if (value.opens_within_line && value.has_own_lines && text.ends_with(fmt::format("\n{}", markup_.value_close))) {
      return true;
    }
    if (Cursor next = in_; !markup_.take_closers(next, kMaxLookaheadMarkers).closes_value) return false;
    return text.empty() || text.ends_with(' ') || trimmed_end(text).ends_with(':') || contains(text, element_);
  }

  void argument(const std::string& key) {
    const bool is_repeated = result_.values.contains(key);
    Json& place = member_to_write(result_.values, key);
    const unsigned types = tool_.types_of(key);
    const bool has_lines = markup_.syntax->notation.tags->key_close.ends_with('\n');
    Value value{in_, has_lines && in_.sees("\n")};
    const std::optional<std::string_view> cdata = take_cdata();
    if (!cdata) skip_json(types);
    const Cursor after_cdata = in_;
    if (!find_end(value)) {
      result_.is_cut_off = true;
      return;
    }
    std::string_view text = in_.since(value.start);
    result_.is_ambiguous |= cdata && !trimmed(in_.since(after_cdata)).empty();
    if (!in_.take(markup_.value_close)) {
      result_.has_unclosed_value = true;
      text = without_garbled_close(text, key);
    }
    if (value.has_own_lines) text.remove_prefix(1);
    if (has_lines && text.ends_with('\n')) text.remove_suffix(1);
    result_.is_ambiguous |= has_ambiguous_end(value, text);
    Json typed = typed_value(cdata.value_or(text), types);
    result_.is_ambiguous |= is_repeated && place != typed;
    place = std::move(typed);
  }

  std::optional<std::string_view> take_cdata() {
    if (!markup_.syntax->notation.tags->has_cdata || !in_.take_word(kCdataOpen)) return {};
    const std::string_view text = in_.take_until(kCdataClose);
    in_.take(kCdataClose);
    // A section that was not closed has run on into the next.
    result_.is_ambiguous |= contains(text, kCdataOpen);
    return text;
  }

  // Skips a value that is a JSON array or object, because a tag inside its strings is not markup.
  void skip_json(unsigned types) {
    Cursor next = in_.after_space();
    const bool is_json =
        ((types & json_type::array) != 0 && next.sees("[")) || ((types & json_type::object) != 0 && next.sees("{"));
    if (!is_json) return;
    const Cursor start = next;
    if (read_repaired_json(next).reading != Reading::complete) return;
    // Valid JSON cannot have a tag on a line of its own. If there is one, an unclosed string has run on past the value.
    if (!contains(next.since(start), fmt::format("\n{}", markup_.value_close))) in_ = next;
  }

  // Removes a garbled closing tag, such as </parameter/>, or </path> for the argument `path`.
  std::string_view without_garbled_close(std::string_view text, const std::string& key) const {
    const size_t at = text.rfind("</");
    if (at == std::string_view::npos) return text;
    const std::string_view tag = trimmed_end(text.substr(at));
    const bool is_garbled =
        (tag.substr(2).starts_with(element_) && tag.find_first_of(" \n") == std::string_view::npos) ||
        markup_.value_close.starts_with(tag) || tag == markup_.key_close || tag == "</" + key + ">";
    const std::string opening = fmt::format("<{}", tag.substr(2, tag.find('>') - 2));
    return is_garbled && !contains(text.substr(0, at), opening) ? text.substr(0, at) : text;
  }

  // Moves to the tag that ends the value, if there is one.
  bool find_end(Value& value) {
    for (in_.take_until("<"); !in_.at_end(); in_.take_until("<")) {
      if (skip_code_span(value)) {
        quotes_markup_ = true;
      } else if (take_exact_call_head(in_)) {
        quotes_markup_ = true;
        ++value.calls;
      } else if (value.calls > 0) {
        skip_in_quoted_call(value);
      } else if (ends_at_tag(value)) {
        return true;
      }
    }
    return false;
  }

  void skip_in_quoted_call(Value& value) {
    bool is_closed = false;
    while (!in_.take_longest(markup_.call_closers).empty()) is_closed = true;
    if (is_closed) {
      --value.calls;
    } else {
      in_.skip(1);
    }
  }

  // Whether the value ends at the tag under the cursor. If it does not, the cursor moves on.
  bool ends_at_tag(Value& value) {
    if (in_.sees(markup_.value_close)) return ends_at_value_close(value);
    if (Cursor next = in_; in_.sees(markup_.key_open)) {
      if (const std::optional<std::string> key = take_key(next)) return ends_at_key(value, *key, next);
    }
    if (Cursor next = in_; !next.take_longest(markup_.call_closers).empty()) {
      if (sees_end_of_call()) return true;
      quotes_markup_ = true;
    }
    if (Cursor next = in_; !next.take_longest(markup_.openers).empty()) quotes_markup_ = true;
    if (Cursor next = in_; next.take(markup_.key_close) && next.take_word(markup_.value_open)) {
      quotes_markup_ = true;
      ++value.arguments;
      in_ = next;
      return false;
    }
    const bool is_within_line = !starts_line(value);
    in_.skip(1);
    if (in_.take(element_) && in_.sees_one_of(" =>")) {
      value.opens_within_line |= is_within_line;
      quotes_markup_ = true;
      ++value.mentions;
      note_swallowed_keys();
    }
    return false;
  }

  bool starts_line(const Value& value) const { return in_.since(value.start).ends_with('\n'); }

  bool ends_at_key(Value& value, const std::string& key, const Cursor& after) {
    const bool stands_as_argument = !value.has_own_lines || starts_line(value) || after.sees("\n");
    if (stands_as_argument && value.arguments == 0 && is_missing(key)) return true;
    value.opens_within_line |= !starts_line(value);
    if (stands_as_argument) {
      ++value.arguments;
    } else {
      ++value.mentions;
    }
    quotes_markup_ = true;
    maybe_swallowed_keys_.insert(key);
    in_ = after;
    return false;
  }

  bool ends_at_value_close(Value& value) {
    Cursor after = in_;
    after.take(markup_.value_close);
    if (value.arguments == 0 && is_closing(value, after)) return true;
    in_ = after;
    quotes_markup_ = true;
    if (value.arguments > 0) {
      --value.arguments;
    } else if (value.mentions > 0) {
      --value.mentions;
    } else {
      note_swallowed_keys();
    }
    return false;
  }

  // A closing tag ends the value if what comes next can follow a value: a key, a call, the call's end or the text's.
  bool is_closing(const Value& value, Cursor after) const {
    const bool next_has_own_line = after.sees(markup_.syntax->notation.tags->value_close);
    if (value.has_own_lines && !starts_line(value) && next_has_own_line) return false;
    const Closers run = markup_.take_closers(after, kMaxLookaheadMarkers);
    if (run.closes_value && value.mentions > 0) return false;
    if (run.count == kMaxLookaheadMarkers || run.has_outermost || (run.closes_call && value.mentions == 0)) return true;
    return after.after_space().at_end() || sees_key(after) || take_call_head(after);
  }

  // At a call's closing tag inside a value: whether the call really ends here, because no closing tag of the value
  // comes before the next call.
  bool sees_end_of_call() const {
    Cursor next = in_;
    const Closers run = markup_.take_closers(next, kMaxLookaheadMarkers);
    if (run.closes_value || run.count == kMaxLookaheadMarkers) return false;
    for (next = next.after_space(); !next.at_end() && !take_exact_call_head(next); next.take_until("<")) {
      if (!run.has_outermost || next.sees(markup_.key_open) || markup_.take_closers(next, 1).count > 0) return false;
      next.skip(1);
    }
    return true;
  }

  // Records the declared keys that are named just after a tag that was taken as part of a value. Such a name may be
  // what remains of that argument's garbled opening tag.
  void note_swallowed_keys() {
    Cursor next = in_.after_space();
    std::string word;
    for (const char byte : std::string(next.take_until_one_of(">\n", kLongestTag)) + ' ') {
      if (is_name_byte(byte)) {
        word += byte;
        continue;
      }
      if (tool_.keys().contains(word)) maybe_swallowed_keys_.insert(word);
      word.clear();
    }
  }

  Cursor& in_;
  const CallMarkup& markup_;
  const DeclaredTool& tool_;
  std::string_view element_;  // such as `parameter`
  TaggedArguments result_;
  bool quotes_markup_ = false;
  bool closes_twice_ = false;
  std::set<std::string> maybe_swallowed_keys_;  // these make the call ambiguous, unless they are given elsewhere
};

}  // namespace

TaggedArguments read_tagged_arguments(Cursor& in, const CallMarkup& markup, const DeclaredTool& tool) {
  return TaggedArgumentParser(in, markup, tool).parse();
}

}  // namespace samovar
