#include "text/reply/call_reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/grammar/schema.h"

namespace samovar {
namespace {

constexpr std::string_view kAfterName = " \t\r\n<>[{(\"";
constexpr size_t kLongestName = 256;
constexpr size_t kLongestHeader = 100;  // between a name and its arguments

// Models vary the white space within a marker, and leave parts of it out. These are the parts.
std::vector<std::string_view> words_of(std::string_view marker) {
  std::vector<std::string_view> words;
  for (marker = trimmed(marker); !marker.empty(); marker = trimmed_start(marker.substr(words.back().size()))) {
    words.push_back(marker.substr(0, marker.find_first_of(" \n<", 1)));
  }
  return words;
}

unsigned types_of_argument(const Tool* tool, const std::string& key) {
  try {
    Loosened ignored;
    return tool == nullptr ? json_type::any : Schema(tool->parameters, ignored).types_of_member(key);
  } catch (const Error&) {  // a schema too tangled to follow says nothing
    return json_type::any;
  }
}

// Between tags, only the schema tells the number 1 from the text "1".
Json typed_value(std::string_view text, unsigned types) {
  if (types == json_type::string) return text;
  const std::string padded = std::string(trimmed(text)) + " ";
  LooseJson read = read_loose_json(padded);
  const bool is_json = read.reading == Reading::complete && read.size + 1 == padded.size() && !read.value.is_string();
  const bool is_wanted = is_json && ((types & json_type::string) == 0 || (types & type_of(read.value)) != 0);
  return is_wanted ? std::move(read.value) : Json(text);
}

// Small models also write the arguments beside the name.
Json arguments_in(Json envelope) {
  for (const char* key : {"arguments", "parameters"}) {
    if (envelope.contains(key)) return std::move(envelope[key]);
  }
  envelope.erase("name");
  if (envelope.value("type", Json()) == "function") envelope.erase("type");
  return envelope;
}

// Each step returns false once the call is known to be cut off or broken.
class CallReader {
 public:
  CallReader(const CallText& text, const CallSyntax& syntax, std::span<const Tool> tools)
      : text_(text), rest_(text.text), syntax_(syntax), tools_(tools) {}

  ReadCalls read() {
    const bool is_bare = text_.trigger.starts_with('{');
    if (!is_bare) rest_.remove_prefix(text_.trigger.size());
    const std::string_view open =
        syntax_.open.substr(syntax_.open.starts_with(text_.trigger) ? text_.trigger.size() : 0);
    const bool complete = skip(open) && (syntax_.envelope_key.empty() ? named_call() : envelopes(is_bare)) &&
                          skip(syntax_.close) && skip(syntax_.separator) && skip(syntax_.group_close);
    if (!complete) return {failure_};
    return {Reading::complete, std::move(calls_), text_.text.size() - rest_.size()};
  }

 private:
  bool stop(Reading why) {
    failure_ = why;
    return false;
  }

  bool may_still_come(std::string_view word) const {
    const std::string_view next = trimmed_start(rest_);
    return !text_.is_whole && next.size() < word.size() && word.starts_with(next);
  }

  bool take(std::string_view word) {
    const bool found = trimmed_start(rest_).starts_with(word);
    if (found) rest_ = trimmed_start(rest_).substr(word.size());
    return found;
  }

  // Skips those of the marker's words that are there.
  bool skip(std::string_view marker) {
    const std::vector<std::string_view> words = words_of(marker);
    return std::ranges::all_of(
        words, [&](std::string_view word) { return take(word) || !may_still_come(word) || stop(Reading::cut_off); });
  }

  bool text_until(std::string_view end, std::string_view& text, size_t shortest = 0) {
    text = rest_.substr(0, rest_.find(end, shortest));
    rest_.remove_prefix(text.size());
    return !rest_.empty() || stop(Reading::cut_off);
  }

  bool value(Json& out) {
    LooseJson read = read_loose_json(rest_, syntax_.notation.quote);
    rest_.remove_prefix(read.size);
    out = std::move(read.value);
    return read.reading == Reading::complete || stop(read.reading);
  }

  const Tool* tool_named(std::string_view name) const {
    const auto tool = std::ranges::find(tools_, name, &Tool::name);
    return tool == tools_.end() ? nullptr : &*tool;
  }

  // Bare JSON may just as well be an answer, so it must name a known tool.
  bool envelopes(bool is_bare) {
    Json list;
    if (!value(list)) return false;
    if (!list.is_array()) list = Json::array({std::move(list)});
    for (const Json& envelope : list) {
      if (!envelope.contains("name") || !envelope["name"].is_string()) return stop(Reading::broken);
      const auto name = envelope["name"].get<std::string>();
      Json arguments = arguments_in(envelope);
      if (arguments.is_null()) arguments = Json::object();
      if (arguments.is_string()) {
        LooseJson inner = read_loose_json(arguments.get<std::string>());
        if (inner.reading == Reading::complete) arguments = std::move(inner.value);
      }
      if (name.empty() || !arguments.is_object() || (is_bare && tool_named(name) == nullptr))
        return stop(Reading::broken);
      calls_.push_back({.name = name, .arguments = write_json(arguments)});
    }
    return !calls_.empty() || stop(Reading::broken);
  }

  bool named_call() {
    rest_ = trimmed_start(rest_);
    const std::string name(rest_.substr(0, rest_.find_first_of(kAfterName)));
    rest_.remove_prefix(name.size());
    if (name.size() > kLongestName) return stop(Reading::broken);
    if (rest_.empty()) return stop(Reading::cut_off);
    if (name.empty()) return stop(Reading::broken);
    Json arguments = Json::object();
    if (!(syntax_.notation.tags ? tagged_arguments(tool_named(name), arguments) : braced_arguments(arguments)))
      return false;
    calls_.push_back({.name = name, .arguments = write_json(arguments)});
    return true;
  }

  // What stands before the arguments is skipped, so it must hold neither another call nor arguments of another kind.
  bool is_header(std::string_view text) const {
    const auto is_inside = [&](std::string_view trigger) { return contains(text, trigger); };
    if (text.size() > kLongestHeader || std::ranges::any_of(syntax_.triggers, is_inside)) return false;
    const std::string_view last = syntax_.arguments_open.empty() ? "" : words_of(syntax_.arguments_open).back();
    const size_t at = text.find(last);
    return at == std::string_view::npos || trimmed(text.substr(at + last.size())).empty();
  }

  bool braced_arguments(Json& arguments) {
    std::string_view header;
    const bool found = text_until("{", header);
    return is_header(header) ? found && value(arguments) : stop(Reading::broken);
  }

  // The closing tag may also stand in a string within a list or an object.
  bool tagged_text(unsigned types, std::string_view& text) {
    const std::string_view next = trimmed_start(rest_);
    const bool is_nested = ((types & json_type::array) != 0 && next.starts_with('[')) ||
                           ((types & json_type::object) != 0 && next.starts_with('{'));
    const LooseJson read = is_nested ? read_loose_json(rest_) : LooseJson{Reading::broken};
    if (read.reading == Reading::cut_off && !text_.is_whole) return stop(Reading::cut_off);
    return text_until(trimmed(syntax_.notation.tags->value_close), text,
                      read.reading == Reading::complete ? read.size : 0);
  }

  // Where a value whose closing tag was left out ends: at a line that opens an argument which is still missing.
  size_t unclosed_end(std::string_view text, const Tool* tool, const Json& given) const {
    const ArgumentTags& tags = *syntax_.notation.tags;
    size_t end = std::string_view::npos;
    if (tool == nullptr || !tool->parameters.contains("properties") || !contains(text, tags.key_open)) return end;
    for (const auto& property : tool->parameters["properties"].items()) {
      if (given.contains(property.key())) continue;
      end = std::min(end, text.find(fmt::format("\n{}{}{}", tags.key_open, property.key(), tags.key_close)));
    }
    return end;
  }

  bool tagged_arguments(const Tool* tool, Json& arguments) {
    const ArgumentTags& tags = *syntax_.notation.tags;
    const std::string_view end = words_of(syntax_.close).front();
    if (!skip(syntax_.arguments_open)) return false;
    while (take(tags.key_open)) {
      std::string_view key;
      std::string_view text;
      if (!text_until(words_of(tags.key_close).front(), key) || !skip(tags.key_close)) return false;
      const std::string name(trimmed(key));
      const unsigned types = types_of_argument(tool, name);
      const std::string_view from_value = rest_;
      Json& value = member_to_write(arguments, name);
      if (!tagged_text(types, text)) return false;
      if (const size_t cut = unclosed_end(text, tool, arguments); cut < text.size()) {
        text = text.substr(0, cut);
        rest_ = from_value.substr(cut);
      } else if (!skip(tags.value_close)) {
        return false;
      }
      if (tags.key_close.ends_with('\n') && text.starts_with('\n')) text.remove_prefix(1);
      if (tags.value_close.starts_with('\n') && text.ends_with('\n')) text.remove_suffix(1);
      value = typed_value(text, types);
    }
    if (take(end)) return true;
    return stop(may_still_come(end) || may_still_come(tags.key_open) ? Reading::cut_off : Reading::broken);
  }

  const CallText& text_;
  std::string_view rest_;
  const CallSyntax& syntax_;
  std::span<const Tool> tools_;
  std::vector<ToolCall> calls_;
  Reading failure_ = Reading::broken;
};

}  // namespace

ReadCalls read_calls(CallText text, const CallSyntax& syntax, std::span<const Tool> tools) {
  return CallReader(text, syntax, tools).read();
}

ReadCalls read_final_calls(CallText text, const CallSyntax& syntax, std::span<const Tool> tools) {
  ReadCalls all{text.is_whole ? Reading::complete : Reading::cut_off, {}, text.text.size()};
  const Reading unfinished = text.is_whole ? Reading::broken : Reading::cut_off;
  while (true) {
    const ReadCalls read = read_calls(text, syntax, tools);
    if (read.reading != Reading::complete) return {read.reading == Reading::broken ? read.reading : unfinished};
    all.calls.insert(all.calls.end(), read.calls.begin(), read.calls.end());
    text.text = trimmed_start(text.text.substr(read.size));
    if (text.text.empty()) return all;
    const auto next = std::ranges::find_if(syntax.triggers, [&](std::string_view trigger) {
      return text.text.starts_with(trigger) || trigger.starts_with(text.text);
    });
    if (next == syntax.triggers.end()) return {Reading::broken};
    if (next->size() > text.text.size()) return {unfinished};
    text.trigger = *next;
  }
}

}  // namespace samovar
