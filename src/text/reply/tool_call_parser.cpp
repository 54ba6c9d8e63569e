#include "text/reply/tool_call_parser.h"

#include <algorithm>
#include <array>
#include <optional>

#include "text/reply/declared_tool.h"
#include "text/reply/loose_json.h"
#include "text/reply/tagged_arguments.h"

namespace samovar {
namespace {

using Outcome = ParsedCalls::Outcome;

constexpr size_t kLongestHeader = 100;   // bytes between a name and its arguments
constexpr size_t kLongestLanguage = 16;  // bytes of the language name after a code fence
constexpr std::array<std::string_view, 3> kExtraBrackets{"}", "]", ")"};
constexpr std::array<std::string_view, 2> kSeparators{",", ";"};
constexpr std::array<std::string_view, 6> kEnvelopeKeys{"name", "arguments", "parameters", "function", "type", "id"};

// Arguments may be missing, or come as a string that holds their JSON.
std::optional<Json> as_object(Json arguments) {
  if (arguments.is_object()) return arguments;
  if (!arguments.is_string()) return arguments.empty() ? std::optional(Json::object()) : std::nullopt;
  bool reached_end = false;
  Cursor in(arguments.get_ref<const std::string&>(), reached_end);
  if (in.after_space().at_end()) return Json::object();
  RepairedJson parsed = read_repaired_json(in);
  const bool is_sound = !parsed.defects.key_repeats && !parsed.defects.wrong_bracket && !parsed.defects.lacks_bracket;
  if (parsed.reading != Reading::complete || !is_sound || !in.after_space().at_end()) return {};
  return as_object(std::move(parsed.value));
}

// The key under which an envelope, {"name": ..., "arguments": ...}, has its arguments. There may be none: small models
// also write the arguments beside the name.
std::optional<std::string> arguments_key(const Json& envelope, const DeclaredTool& tool) {
  for (const char* key : {"arguments", "parameters"}) {
    if (envelope.contains(key)) return key;
  }
  for (const char* key : {"args", "input"}) {
    if (tool && !tool.keys().contains(key) && envelope.contains(key) && envelope[key].is_object()) return key;
  }
  return {};
}

// Extracts an envelope's arguments. A closing brace that comes too early leaves some of them in the envelope itself,
// and those are moved back. Returns nullopt if any member would be lost.
std::optional<Json> arguments_in(Json envelope, const DeclaredTool& tool) {
  envelope.erase("name");
  if (envelope.contains("type") && envelope["type"] == "function") envelope.erase("type");
  const std::optional<std::string> inner = arguments_key(envelope, tool);
  if (!inner) return envelope;
  std::optional<Json> arguments = as_object(std::move(envelope[*inner]));
  if (!arguments) return {};
  envelope.erase(*inner);
  for (const auto& item : envelope.items()) {
    if (item.key() == "id" || item.key() == "index") {
      // These keys may also label the call itself, so they are ambiguous if the tool has such an argument.
      if (tool.keys().contains(item.key()) && !arguments->contains(item.key())) return {};
    } else if (tool.keys().contains(item.key()) && !arguments->contains(item.key())) {
      member_to_write(*arguments, item.key()) = std::move(item.value());
    } else {
      return {};
    }
  }
  return arguments;
}

class ToolCallParser {
 public:
  ToolCallParser(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools)
      : text_(text), markup_(markup), syntax_(*markup.syntax), tools_(tools), ends_(markup.call_closers) {
    ends_.push_back(kFence);
  }

  ParsedCalls parse() {
    result_.outcome = classify();
    if (reached_end_ && text_.end == CallText::End::open) return {};
    result_.size = std::max<size_t>(in_.since(start_).size(), 1);
    if (result_.outcome != Outcome::calls) result_.calls.clear();
    return std::move(result_);
  }

 private:
  bool model_ended() const { return text_.end == CallText::End::by_model; }

  Outcome classify() {
    if (const std::optional<Outcome> outcome = leading_closers()) return *outcome;
    take_opening();
    if (in_.after_space().at_end()) return model_ended() ? Outcome::stray_markers : Outcome::prose;
    const Cursor body = in_;
    Outcome outcome = body.after_space().sees_one_of("{[") ? envelopes() : named_call();
    if (outcome == Outcome::calls) outcome = check_context();
    if (outcome == Outcome::prose && !consumed_arguments_) in_ = body;
    return outcome;
  }

  // Consumes the closing markers before a call, which are dropped with it. Returns an outcome instead if they may close
  // something earlier.
  std::optional<Outcome> leading_closers() {
    const Closers run = markup_.take_closers(in_);
    if (run.count == 0) return {};
    const Cursor next = in_.after_space();
    const bool ends_value = run.closes_value || (run.has_innermost && !text_.context.follows_markup);
    const bool stands_as_markup = run.count > 1 || next.at_end() || next.sees_one_of("<,}])");
    if (text_.context.follows_raw_call && ends_value && stands_as_markup) return Outcome::unmatched_close;
    if (text_.context.follows_markup) return Outcome::prose;
    return {};
  }

  void take_opening() {
    const Cursor before = in_;
    // After a plain word such as `call:` only the name can come. A marker there shows that the word was prose.
    while (in_.take_longest(markup_.openers).starts_with('<')) {
    }
    for (const std::string_view trigger : syntax_.triggers) {
      const bool is_written = contains(in_.since(start_), trigger);
      is_wrapped_ |= is_written && std::ranges::count(syntax_.weak_triggers, trigger) == 0;
      is_triggered_ |= is_written || before.sees(trigger) || in_.after_space().sees(trigger);
    }
    if (is_wrapped_) take_fence();
  }

  void take_fence() {
    if (!in_.take_word(kFence)) return;
    in_.take("json");
    has_fence_ = true;
  }

  // A call that lacks its wrapper, or names no declared tool, looks much like prose about calls. The surrounding text
  // decides whether it is a call, prose, or a call only if it ends the reply.
  Outcome check_context() {
    const CallContext& context = text_.context;
    if (context.is_within_line && in_.sees("`") && !in_.sees(kFence)) return Outcome::prose;
    const bool is_marked = is_triggered_ || closers_.closes_call;
    if (!is_marked && !has_header_ && context.follows_prose) return Outcome::prose;
    const bool may_be_example = !is_declared_ && (!is_wrapped_ || (context.is_within_line && line_continues()));
    result_.must_be_last = !is_marked || may_be_example || context.in_reasoning || context.follows_malformed_call;
    return Outcome::calls;
  }

  bool line_continues() const { return !contains(in_.after_space().since(in_), "\n") && !sees_call_or_end(in_); }

  // A call to an undeclared tool is passed to the client too, if it is marked as clearly as the syntax allows.
  bool may_call(const DeclaredTool& tool) {
    is_declared_ &= static_cast<bool>(tool);
    const bool has_no_wrapper = syntax_.triggers == syntax_.weak_triggers;
    const bool is_marked = is_wrapped_ || (is_triggered_ && has_no_wrapper);
    return tool || (is_marked && !text_.context.in_reasoning && !tool.name().empty());
  }

  // Arguments in brackets

  RepairedJson json(size_t outer_brackets) {
    const bool has_quote = !syntax_.notation.quote.empty();
    RepairedJson parsed = read_repaired_json(in_, {.quote = syntax_.notation.quote,
                                                   .ends = ends_,
                                                   .next_call = syntax_.triggers.front(),
                                                   .is_object = true,
                                                   .text_end_closes = model_ended(),
                                                   .outer_brackets = outer_brackets});
    result_.has_raw_values |= has_quote;
    result_.has_guessed_end |= parsed.defects.lacks_quote;
    lacks_bracket_ |= parsed.defects.lacks_bracket;
    consumed_arguments_ = true;
    return parsed;
  }

  // Consumes surplus closing brackets, and returns their number. The bracket that closes a list of calls is not
  // counted.
  size_t take_extra_brackets() {
    size_t count = 0;
    for (std::string_view bracket; !(bracket = in_.take_longest(kExtraBrackets)).empty();) {
      if (bracket == "]" && is_in_list_) {
        is_in_list_ = false;
      } else {
        ++count;
      }
    }
    return count;
  }

  // Returns false if the call is not safe to add. With unbalanced brackets the mistake may be anywhere, so each member
  // must be at the depth where the schema has it.
  bool add_call(const DeclaredTool& tool, const std::optional<Json>& arguments, const JsonDefects& defects) {
    const bool has_extra = take_extra_brackets() > 0;
    const bool is_unpaired = has_extra || defects.lacks_bracket;
    if (!arguments || defects.key_repeats || (is_unpaired && defects.wrong_bracket_within)) return false;
    if (has_extra && !is_wrapped_ && text_.context.is_within_line) return false;  // part of some other JSON
    if ((is_unpaired || defects.wrong_bracket) && tool.has_misplaced_member(*arguments)) return false;
    result_.calls.push_back({.name = tool.name(), .arguments = write_json(*arguments)});
    return true;
  }

  static bool sees_envelope(Cursor in) {
    if (!in.take_word("{")) return false;
    in.take_word("{");
    if (!in.take_word("\"")) in.take_word("'");
    return !in.take_longest(kEnvelopeKeys).empty();
  }

  // Whether an object begins with a "name" that is no tool's. Ordinary JSON answers often do, and recognizing them
  // early lets them stream instead of being held back to their end.
  bool sees_other_name() const {
    Cursor next = in_;
    if (!next.take_word(R"({"name":)") || !next.take_word("\"")) return false;
    return !DeclaredTool(tools_, next.take_until_one_of("\"", kLongestName));
  }

  Outcome envelopes() {
    is_in_list_ = in_.take_word("[");
    if (!is_wrapped_ && (!sees_envelope(in_) || sees_other_name())) return Outcome::prose;
    if (!in_.after_space().sees("{")) return Outcome::prose;
    while (true) {
      if (const Outcome outcome = envelope(); outcome != Outcome::calls) return outcome;
      Cursor next = in_;
      next.take_longest(kSeparators);
      if (!sees_envelope(next) || (!is_wrapped_ && !is_in_list_)) return end_of_brackets();
      in_ = next;
    }
  }

  Outcome envelope() {
    RepairedJson parsed = json(1);
    Json& value = parsed.value;
    if (!value.contains("name") && value.contains("function") && value["function"].is_object()) {
      value = Json(std::move(value["function"]));
    }
    const bool has_name = value.contains("name") && value["name"].is_string();
    const DeclaredTool tool = has_name ? DeclaredTool(tools_, value["name"].get<std::string>()) : DeclaredTool();
    if (!may_call(tool)) return is_wrapped_ ? Outcome::malformed : Outcome::prose;
    if (parsed.reading != Reading::complete) return Outcome::malformed;
    const bool needs_key = !is_triggered_ || (parsed.defects.lacks_bracket && in_.at_end());
    if (needs_key && !arguments_key(value, tool)) return Outcome::prose;
    return add_call(tool, arguments_in(std::move(value), tool), parsed.defects) ? Outcome::calls : Outcome::malformed;
  }

  Outcome bracketed_arguments(const DeclaredTool& tool) {
    // Where no marker closes a call, the end of the reply does.
    RepairedJson parsed = json(syntax_.close.empty() && !text_.context.in_reasoning ? 1 : 0);
    if (parsed.reading != Reading::complete) return Outcome::malformed;
    if (parsed.defects.lacks_bracket && in_.at_end() && !tool.has_all_required(parsed.value)) return Outcome::malformed;
    return add_call(tool, as_object(std::move(parsed.value)), parsed.defects) ? end_of_brackets() : Outcome::malformed;
  }

  Outcome end_of_brackets() {
    if (has_fence_ || contains(syntax_.close, kFence)) in_.take_word(kFence);
    closers_ = markup_.take_closers(in_);
    if (closers_.closes_value && result_.has_raw_values) return Outcome::unmatched_close;
    if (closers_.closes_call && take_extra_brackets() > 0) markup_.take_closers(in_);
    take_cut_closer();
    if (Cursor next = in_; !next.take_longest(kSeparators).empty() && sees_call_or_end(next)) in_ = next;
    const bool may_be_in_string = !closers_.closes_call || text_.context.is_within_line || text_.context.follows_markup;
    if (may_be_in_string && in_.sees_one_of("\"'\\")) return Outcome::malformed;
    return (closers_.closes_call && !lacks_bracket_) || !arguments_continue() ? Outcome::calls : Outcome::malformed;
  }

  // Consumes a closing marker that the token limit cut short, so that it does not appear as text.
  void take_cut_closer() {
    Cursor next = in_.after_space();
    const auto is_cut = [&](std::string_view word) {
      return next.sees_one_of(word.substr(0, 1)) && word.starts_with(next.peek(word.size()));
    };
    const auto word = std::ranges::find_if(ends_, is_cut);
    if (word == ends_.end() || next.sees(*word) || (closers_.has_outermost && !next.sees("</"))) return;
    next.skip(word->size());
    in_ = next;
  }

  bool sees_call_or_end(Cursor in) const {
    return in.after_space().at_end() || sees_envelope(in) || !in.take_longest(markup_.openers).empty();
  }

  // Whether more arguments seem to follow the last bracket, as happens after an unescaped quote. Prose has quotes too,
  // but in pairs, and not followed by the punctuation of keys and items.
  bool arguments_continue() const {
    if (in_.after_space().sees(",")) return true;
    Cursor next = in_.after_space().sees_one_of("\"'") ? in_.after_space() : in_;
    bool is_in_quotes = false;
    while (!next.at_end() && !next.sees_one_of("\n<") && !next.sees(syntax_.arguments_open)) {
      if (!next.sees_one_of(kWhiteSpace) && sees_call_or_end(next)) break;
      const std::string_view byte = next.skip(1);
      if (byte == "}" || (byte == "\"" && next.sees_one_of(":,])")) || (byte == "'" && next.sees(":"))) return true;
      is_in_quotes ^= byte == "\"";
    }
    return is_in_quotes;
  }

  // Calls that begin with a name

  Outcome named_call() {
    const DeclaredTool tool = take_tool();
    if (!may_call(tool) || (!tool && !syntax_.envelope_key.empty())) return Outcome::prose;
    take_header();
    const Cursor next = in_.after_space();
    const bool may_be_list = markup_.header.empty() || has_header_ || !markup_.header.front().starts_with('[');
    if (next.sees_one_of("{(") || next.sees("\"{") || (may_be_list && next.sees("["))) {
      // `<tool_call> tags (and so on)` is prose.
      return tool || has_header_ || in_.sees("{") ? bracketed_arguments(tool) : Outcome::prose;
    }
    if (!tool && next.sees(markup_.value_close)) return Outcome::prose;
    if (syntax_.notation.tags) return tagged_arguments(tool);
    closers_ = markup_.take_closers(in_);
    if (!tool || !closers_.closes_call || !tool.has_all_required(Json::object())) return Outcome::prose;
    result_.calls.push_back({.name = tool.name(), .arguments = "{}"});
    return Outcome::calls;
  }

  DeclaredTool take_tool() {
    const bool has_quotes = in_.take("\"");
    const Cursor start = in_.after_space();
    const std::string_view name = CallMarkup::take_name(in_);
    if (has_quotes) in_.take("\"");
    if (markup_.value_open.empty() || !in_.sees(markup_.key_close)) return {tools_, name};
    // The first key lacks its opening tag, and so is joined to the name. Split them if only one tool and key fit.
    std::vector<DeclaredTool> candidates;
    for (const Tool& tool : tools_) {
      if (!name.starts_with(tool.name)) continue;
      DeclaredTool one(tools_, tool.name);
      if (one.keys().contains(std::string(name.substr(tool.name.size())))) candidates.push_back(std::move(one));
    }
    if (candidates.size() != 1) return {};
    in_ = start;
    in_.skip(candidates.front().name().size());
    return candidates.front();
  }

  // Consumes the header: the markers between the name and the arguments. A call id or a channel may come before the
  // header's last marker, but arguments or another call may not.
  void take_header() {
    if (markup_.header.empty()) {
      take_fence();
      return;
    }
    const std::string_view last = markup_.header.back();
    Cursor next = in_;
    for (size_t size = 0; size < kLongestHeader && !syntax_.notation.tags && !next.sees(last); ++size) {
      const auto is_next = [&](std::string_view trigger) { return next.sees(trigger); };
      if (next.at_end() || next.sees_one_of("{(\"") || std::ranges::any_of(syntax_.triggers, is_next)) break;
      next.skip(1);
    }
    has_header_ = next.take_word(last);
    if (has_header_) in_ = next;
    while (!in_.take_longest(markup_.header).empty()) {
    }
    if (!syntax_.notation.tags) in_.take_word("json");
    take_fence();
  }

  Outcome tagged_arguments(const DeclaredTool& tool) {
    const TaggedArguments parsed = read_tagged_arguments(in_, markup_, tool);
    closers_ = parsed.closers;
    consumed_arguments_ = !parsed.values.empty();
    if (parsed.values.empty() && !is_call_without_arguments(tool)) return Outcome::prose;
    if (closers_.continues_after_close) return Outcome::unmatched_close;
    if (parsed.is_cut_off || parsed.is_ambiguous) return Outcome::malformed;
    if (closers_.closes_call) {
      take_cut_closer();
    } else if (!tool.has_all_required(parsed.values) || !sees_call_or_end(in_)) {
      return Outcome::malformed;
    }
    result_.has_raw_values = !parsed.values.empty();
    result_.has_guessed_end = parsed.has_unclosed_value || !closers_.closes_call;
    result_.calls.push_back({.name = tool.name(), .arguments = write_json(parsed.values)});
    return Outcome::calls;
  }

  // Guards against prose: `Write <tool_call> or </tool_call>` is not a call to the tool `or`.
  bool is_call_without_arguments(const DeclaredTool& tool) const {
    if (!closers_.closes_call) return tool && is_wrapped_ && tool.keys().empty() && in_.after_space().at_end();
    return tool || start_.sees(syntax_.write(tool.name(), Json::object()));
  }

  const CallText& text_;
  const CallMarkup& markup_;
  const CallSyntax& syntax_;
  std::span<const Tool> tools_;
  std::vector<std::string_view> ends_;
  bool reached_end_ = false;
  const Cursor start_{text_.text, reached_end_};
  Cursor in_ = start_;
  ParsedCalls result_;
  Closers closers_;
  bool is_triggered_ = false;  // the call begins with one of the syntax's triggers
  bool is_wrapped_ = false;    // the trigger is a marker that only calls have
  bool is_declared_ = true;    // every tool named so far is declared
  bool is_in_list_ = false;
  bool consumed_arguments_ = false;  // if so, a call that the arguments quote is not parsed again
  bool has_header_ = false;
  bool has_fence_ = false;
  bool lacks_bracket_ = false;
};

bool sees_call(const Cursor& in, const CallSyntax& syntax) {
  const auto is_next = [&](std::string_view trigger) { return in.sees(trimmed(trigger)); };
  return std::ranges::any_of(syntax.triggers, is_next) || std::ranges::any_of(syntax.weak_triggers, is_next);
}

// Parses a code block that holds nothing but calls to declared tools. Models write both real calls and examples this
// way, and only what follows tells which. For any other block, the opening fence is returned as prose.
ParsedCalls parse_code_block(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools) {
  bool reached_end = false;
  const Cursor start(text.text, reached_end);
  Cursor in = start;
  in.take(kFence);
  in.take_until_one_of(" \n`<{[", kLongestLanguage);
  ParsedCalls block{.outcome = Outcome::calls, .must_be_last = true};
  bool is_calls = in.take("\n");
  while (is_calls && sees_call(in.after_space(), *markup.syntax)) {
    in = in.after_space();
    const ParsedCalls parsed =
        ToolCallParser({text.text.substr(in.since(start).size()), text.end, text.context}, markup, tools).parse();
    if (parsed.outcome == Outcome::incomplete) return {};
    const auto is_declared = [&](const ToolCall& call) { return static_cast<bool>(DeclaredTool(tools, call.name)); };
    is_calls = !parsed.calls.empty() && std::ranges::all_of(parsed.calls, is_declared);
    block.calls.insert(block.calls.end(), parsed.calls.begin(), parsed.calls.end());
    block.has_raw_values |= parsed.has_raw_values;
    in.skip(parsed.size);
  }
  is_calls = is_calls && !block.calls.empty() && in.take_word(kFence) && (in.at_end() || in.sees_one_of(" \n<"));
  if (reached_end && text.end == CallText::End::open) return {};
  block.size = in.since(start).size();
  return is_calls ? block : ParsedCalls{.outcome = Outcome::prose, .size = kFence.size()};
}

}  // namespace

ParsedCalls parse_tool_calls(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools) {
  return text.text.starts_with(kFence) ? parse_code_block(text, markup, tools)
                                       : ToolCallParser(text, markup, tools).parse();
}

}  // namespace samovar
