#include "text/reply/tagged_arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "text/grammar/schema.h"
#include "text/reply/loose_json.h"

namespace samovar {
namespace {

constexpr size_t kMostTaggedArguments = 2000;
constexpr size_t kLongestLook = 8;  // in markers. Looking further ahead from each tag would take quadratic time.
constexpr size_t kLongestTag = 64;

// Between tags, only the schema tells the number 1 from the text "1".
Json typed_value(std::string_view text, unsigned types) {
  if (types == json_type::string) return text;
  const std::string padded = std::string(text) + " ";
  bool reached_end = false;
  Cursor in(padded, reached_end);
  MendedJson read = read_mended_json(in);
  if (read.reading != Reading::complete || !in.after_space().at_end() || read.value.is_string()) return text;
  if (read.slips.key_repeats) return text;
  if ((types & json_type::string) == 0) return std::move(read.value);
  const unsigned type = read.value.is_binary() ? type_of(Json::parse(write_json(read.value))) : type_of(read.value);
  return (types & type) != 0 && !read.slips.any ? std::move(read.value) : Json(text);
}

bool take_repeated(Cursor& in, std::string_view word) {
  size_t count = 0;
  while (count < kLongestLook && in.take_word(word)) ++count;
  return count > 0;
}

class TaggedReader {
 public:
  TaggedReader(Cursor& in, const CallMarkup& markup, const DeclaredTool& tool)
      : in_(in), markup_(markup), tool_(tool), element_(markup.value_close.substr(2, markup.value_close.size() - 3)) {}

  TaggedArguments read() {
    while (!read_.is_cut_off && read_.values.size() < kMostTaggedArguments) {
      read_.closers = markup_.take_closers(in_);
      read_.is_ambiguous |= read_.closers.starts_over;
      closes_twice_ |= read_.closers.closes_value;
      const std::optional<std::string> key = take_key(in_);
      if (!key) break;
      argument(*key);
    }
    // One slip can be told from quoted markup, but not both in one call.
    read_.is_ambiguous |= read_.has_unclosed_value && (quotes_markup_ || closes_twice_);
    read_.is_ambiguous |= quotes_markup_ && !read_.closers.has_innermost;
    read_.is_ambiguous |= read_.values.size() == kMostTaggedArguments;
    read_.is_ambiguous |= std::ranges::any_of(suspects_, [&](const std::string& key) { return is_missing(key); });
    return std::move(read_);
  }

 private:
  // A value under way, and what has been opened within it.
  struct Value {
    Cursor start;
    bool has_own_lines;  // as its tags then have
    size_t calls = 0;
    size_t arguments = 0;  // tags that stand as the call's own do. They must be closed within the value.
    size_t mentions = 0;   // other opening tags, which need not be
    bool opens_within_line = false;
  };

  bool is_missing(const std::string& key) const { return tool_.keys().contains(key) && !read_.values.contains(key); }

  // Up to the start of its value. Any one of the tags around it may be missing, or be repeated.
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

  // A call's opening and name, if an argument or the call's end comes next.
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

  // Within a value, only a head as the syntax writes it begins a call. `<tool_call> tags` may be the last words of a
  // value that was not closed, and would then take the arguments after it.
  bool take_exact_call_head(Cursor& from) const {
    Cursor next = from;
    std::string_view opener = next.take_longest(markup_.openers);
    if (const std::string_view inner = next.take_longest(markup_.openers); !inner.empty()) opener = inner;
    return markup_.syntax->open.ends_with(opener) && !next.sees_one_of(kWhiteSpace) && take_call_head(from);
  }

  // Documents show how a call begins, in backticks, and never close it.
  bool skip_code_span(const Value& value) {
    if (!in_.since(value.start).ends_with('`')) return false;
    Cursor next = in_;
    if (!take_call_head(next)) return false;
    const std::string_view rest = next.take_until_one_of("`\n", kLongestName);
    if (!next.sees("`") || contains(rest, markup_.value_close)) return false;
    in_ = next;
    return true;
  }

  // A closing tag that stands twice was either repeated, or is the value's own end. This tells whether the value, as
  // it was read, gives a reason to think of the other case.
  bool has_doubtful_end(const Value& value, std::string_view text) const {
    if (value.opens_within_line && value.has_own_lines && text.ends_with(fmt::format("\n{}", markup_.value_close))) {
      return true;
    }
    if (Cursor next = in_; !markup_.take_closers(next, kLongestLook).closes_value) return false;
    return text.empty() || text.ends_with(' ') || trimmed_end(text).ends_with(':') || contains(text, element_);
  }

  void argument(const std::string& key) {
    const bool is_repeated = read_.values.contains(key);
    Json& place = member_to_write(read_.values, key);
    const unsigned types = tool_.types_of(key);
    const bool has_lines = markup_.syntax->notation.tags->key_close.ends_with('\n');
    Value value{in_, has_lines && in_.sees("\n")};
    const std::optional<std::string_view> cdata = take_cdata();
    if (!cdata) skip_json(types);
    const Cursor after_cdata = in_;
    if (!find_end(value)) {
      read_.is_cut_off = true;
      return;
    }
    std::string_view text = in_.since(value.start);
    read_.is_ambiguous |= cdata && !trimmed(in_.since(after_cdata)).empty();
    if (!in_.take(markup_.value_close)) {
      read_.has_unclosed_value = true;
      text = without_garbled_close(text, key);
    }
    if (value.has_own_lines) text.remove_prefix(1);
    if (has_lines && text.ends_with('\n')) text.remove_suffix(1);
    read_.is_ambiguous |= has_doubtful_end(value, text);
    Json typed = typed_value(cdata.value_or(text), types);
    read_.is_ambiguous |= is_repeated && place != typed;
    place = std::move(typed);
  }

  std::optional<std::string_view> take_cdata() {
    if (!markup_.syntax->notation.tags->has_cdata || !in_.take_word(kCdataOpen)) return {};
    const std::string_view text = in_.take_until(kCdataClose);
    in_.take(kCdataClose);
    // A section that was not closed has run on into the next.
    read_.is_ambiguous |= contains(text, kCdataOpen);
    return text;
  }

  // Within the strings of a list or an object, a tag means nothing.
  void skip_json(unsigned types) {
    Cursor next = in_.after_space();
    const bool is_json =
        ((types & json_type::array) != 0 && next.sees("[")) || ((types & json_type::object) != 0 && next.sees("{"));
    if (!is_json) return;
    const Cursor start = next;
    if (read_mended_json(next).reading != Reading::complete) return;
    // JSON proper has no tag on a line of its own: there an unclosed string has run on.
    if (!contains(next.since(start), fmt::format("\n{}", markup_.value_close))) in_ = next;
  }

  // Such as </parameter/>, or </path> for the argument `path`.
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

  // Moves on if the value does not end here.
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
      note_suspects();
    }
    return false;
  }

  bool starts_line(const Value& value) const { return in_.since(value.start).ends_with('\n'); }

  bool ends_at_key(Value& value, const std::string& key, const Cursor& after) {
    const bool stands_as_argument = !value.has_own_lines || starts_line(value) || after.sees("\n");
    if (stands_as_argument && value.arguments == 0 && is_missing(key)) return true;
    value.opens_within_line |= !starts_line(value);
    ++(stands_as_argument ? value.arguments : value.mentions);
    quotes_markup_ = true;
    suspects_.insert(key);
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
      note_suspects();
    }
    return false;
  }

  // A closing tag is the value's own if what follows may follow a value.
  bool is_closing(const Value& value, Cursor after) const {
    const bool next_has_own_line = after.sees(markup_.syntax->notation.tags->value_close);
    if (value.has_own_lines && !starts_line(value) && next_has_own_line) return false;
    const Closers run = markup_.take_closers(after, kLongestLook);
    if (run.closes_value && value.mentions > 0) return false;
    if (run.count == kLongestLook || run.has_outermost || (run.closes_call && value.mentions == 0)) return true;
    return after.after_space().at_end() || sees_key(after) || take_call_head(after);
  }

  // At a call's closing tag within a value: whether no closing tag of the value comes before the next call.
  bool sees_end_of_call() const {
    Cursor next = in_;
    const Closers run = markup_.take_closers(next, kLongestLook);
    if (run.closes_value || run.count == kLongestLook) return false;
    for (next = next.after_space(); !next.at_end() && !take_exact_call_head(next); next.take_until("<")) {
      if (!run.has_outermost || next.sees(markup_.key_open) || markup_.take_closers(next, 1).count > 0) return false;
      next.skip(1);
    }
    return true;
  }

  // After a tag that was taken for part of a value, a key's name may be what is left of that argument's own tag.
  void note_suspects() {
    Cursor next = in_.after_space();
    std::string word;
    for (const char byte : std::string(next.take_until_one_of(">\n", kLongestTag)) + ' ') {
      if (is_name_byte(byte)) {
        word += byte;
        continue;
      }
      if (tool_.keys().contains(word)) suspects_.insert(word);
      word.clear();
    }
  }

  Cursor& in_;
  const CallMarkup& markup_;
  const DeclaredTool& tool_;
  std::string_view element_;  // such as `parameter`
  TaggedArguments read_;
  bool quotes_markup_ = false;
  bool closes_twice_ = false;
  std::set<std::string> suspects_;  // keys that a value has swallowed, unless they are given elsewhere
};

}  // namespace

TaggedArguments read_tagged_arguments(Cursor& in, const CallMarkup& markup, const DeclaredTool& tool) {
  return TaggedReader(in, markup, tool).read();
}

}  // namespace samovar
