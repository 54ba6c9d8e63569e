#include "text/reply/call_reader.h"

#include <algorithm>
#include <array>
#include <optional>

#include "text/reply/declared_tool.h"
#include "text/reply/loose_json.h"
#include "text/reply/tagged_arguments.h"

namespace samovar {
namespace {

using Verdict = ReadCalls::Verdict;

constexpr size_t kLongestHeader = 100;   // between a name and its arguments
constexpr size_t kLongestLanguage = 16;  // after a code fence
constexpr std::array<std::string_view, 3> kSpareBrackets{"}", "]", ")"};
constexpr std::array<std::string_view, 2> kSeparators{",", ";"};
constexpr std::array<std::string_view, 6> kEnvelopeKeys{"name", "arguments", "parameters", "function", "type", "id"};

// Arguments may be missing, or come as a string that holds their JSON.
std::optional<Json> as_object(Json arguments) {
  if (arguments.is_object()) return arguments;
  if (!arguments.is_string()) return arguments.empty() ? std::optional(Json::object()) : std::nullopt;
  bool reached_end = false;
  Cursor in(arguments.get_ref<const std::string&>(), reached_end);
  if (in.after_space().at_end()) return Json::object();
  MendedJson read = read_mended_json(in);
  const bool is_sound = !read.slips.key_repeats && !read.slips.wrong_bracket && !read.slips.lacks_bracket;
  if (read.reading != Reading::complete || !is_sound || !in.after_space().at_end()) return {};
  return as_object(std::move(read.value));
}

// The key under which an envelope has its arguments. Small models also write them beside the name.
std::optional<std::string> arguments_key(const Json& envelope, const DeclaredTool& tool) {
  for (const char* key : {"arguments", "parameters"}) {
    if (envelope.contains(key)) return key;
  }
  for (const char* key : {"args", "input"}) {
    if (tool && !tool.keys().contains(key) && envelope.contains(key) && envelope[key].is_object()) return key;
  }
  return {};
}

// A brace that comes too early leaves some arguments beside the others. None may be lost.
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
      // These are also labels of the call itself.
      if (tool.keys().contains(item.key()) && !arguments->contains(item.key())) return {};
    } else if (tool.keys().contains(item.key()) && !arguments->contains(item.key())) {
      member_to_write(*arguments, item.key()) = std::move(item.value());
    } else {
      return {};
    }
  }
  return arguments;
}

class CallReader {
 public:
  CallReader(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools)
      : text_(text), markup_(markup), syntax_(*markup.syntax), tools_(tools), ends_(markup.call_closers) {
    ends_.push_back(kFence);
  }

  ReadCalls read() {
    read_.verdict = judge();
    if (reached_end_ && text_.end == CallText::End::open) return {};
    read_.size = std::max<size_t>(in_.since(start_).size(), 1);
    if (read_.verdict != Verdict::calls) read_.calls.clear();
    return std::move(read_);
  }

 private:
  bool model_ended() const { return text_.end == CallText::End::by_model; }

  Verdict judge() {
    if (const std::optional<Verdict> verdict = leading_closers()) return *verdict;
    take_opening();
    if (in_.after_space().at_end()) return model_ended() ? Verdict::stray : Verdict::prose;
    const Cursor body = in_;
    Verdict verdict = body.after_space().sees_one_of("{[") ? envelopes() : named_call();
    if (verdict == Verdict::calls) verdict = weigh_evidence();
    if (verdict == Verdict::prose && !is_read_through_) in_ = body;
    return verdict;
  }

  // Closing markers before a call belong to that call, unless something else is still open.
  std::optional<Verdict> leading_closers() {
    const Closers run = markup_.take_closers(in_);
    if (run.count == 0) return {};
    const Cursor next = in_.after_space();
    const bool ends_value = run.closes_value || (run.has_innermost && !text_.context.follows_markup);
    const bool stands_as_markup = run.count > 1 || next.at_end() || next.sees_one_of("<,}])");
    if (text_.context.follows_raw_call && ends_value && stands_as_markup) return Verdict::orphan;
    if (text_.context.follows_markup) return Verdict::prose;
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

  // A call that lacks its wrapper, or names no tool, looks much like prose about calls.
  Verdict weigh_evidence() {
    const CallContext& context = text_.context;
    if (context.is_within_line && in_.sees("`") && !in_.sees(kFence)) return Verdict::prose;
    const bool is_marked = is_triggered_ || closers_.closes_call;
    if (!is_marked && !has_header_ && context.follows_prose) return Verdict::prose;
    const bool may_be_sample = !is_declared_ && (!is_wrapped_ || (context.is_within_line && line_goes_on()));
    read_.must_be_last = !is_marked || may_be_sample || context.is_thought || context.follows_broken_call;
    return Verdict::calls;
  }

  bool line_goes_on() const { return !contains(in_.after_space().since(in_), "\n") && !sees_call_or_end(in_); }

  // The client is to hear of a call to a tool that it lacks, if the call is marked as plainly as the syntax allows.
  bool may_call(const DeclaredTool& tool) {
    is_declared_ &= static_cast<bool>(tool);
    const bool has_no_wrapper = syntax_.triggers == syntax_.weak_triggers;
    const bool is_marked = is_wrapped_ || (is_triggered_ && has_no_wrapper);
    return tool || (is_marked && !text_.context.is_thought && !tool.name().empty());
  }

  // Arguments in brackets

  MendedJson json(size_t outer_brackets) {
    const bool has_quote = !syntax_.notation.quote.empty();
    MendedJson read = read_mended_json(in_, {.quote = syntax_.notation.quote,
                                             .ends = ends_,
                                             .next_call = syntax_.triggers.front(),
                                             .is_object = true,
                                             .text_end_closes = model_ended(),
                                             .outer_brackets = outer_brackets});
    read_.is_raw |= has_quote;
    read_.is_guess |= read.slips.lacks_quote;
    lacks_bracket_ |= read.slips.lacks_bracket;
    is_read_through_ = true;
    return read;
  }

  // Takes the closing brackets that are left over. Returns how many, apart from that of a list of calls.
  size_t take_spare_brackets() {
    size_t count = 0;
    for (std::string_view bracket; !(bracket = in_.take_longest(kSpareBrackets)).empty();) {
      if (bracket == "]" && is_in_list_) {
        is_in_list_ = false;
      } else {
        ++count;
      }
    }
    return count;
  }

  // Brackets that do not pair up may have gone wrong anywhere, so the schema must agree with where each member is.
  bool add_call(const DeclaredTool& tool, const std::optional<Json>& arguments, const JsonSlips& slips) {
    const bool has_spare = take_spare_brackets() > 0;
    const bool is_unpaired = has_spare || slips.lacks_bracket;
    if (!arguments || slips.key_repeats || (is_unpaired && slips.wrong_bracket_within)) return false;
    if (has_spare && !is_wrapped_ && text_.context.is_within_line) return false;  // part of some other JSON
    if ((is_unpaired || slips.wrong_bracket) && tool.has_misplaced_member(*arguments)) return false;
    read_.calls.push_back({.name = tool.name(), .arguments = write_json(*arguments)});
    return true;
  }

  static bool sees_envelope(Cursor in) {
    if (!in.take_word("{")) return false;
    in.take_word("{");
    if (!in.take_word("\"")) in.take_word("'");
    return !in.take_longest(kEnvelopeKeys).empty();
  }

  // JSON in an answer often begins with a name. It need not be held back to its end.
  bool sees_other_name() const {
    Cursor next = in_;
    if (!next.take_word(R"({"name":)") || !next.take_word("\"")) return false;
    return !DeclaredTool(tools_, next.take_until_one_of("\"", kLongestName));
  }

  Verdict envelopes() {
    is_in_list_ = in_.take_word("[");
    if (!is_wrapped_ && (!sees_envelope(in_) || sees_other_name())) return Verdict::prose;
    if (!in_.after_space().sees("{")) return Verdict::prose;
    while (true) {
      if (const Verdict verdict = envelope(); verdict != Verdict::calls) return verdict;
      Cursor next = in_;
      next.take_longest(kSeparators);
      if (!sees_envelope(next) || (!is_wrapped_ && !is_in_list_)) return end_of_brackets();
      in_ = next;
    }
  }

  Verdict envelope() {
    MendedJson read = json(1);
    Json& value = read.value;
    if (!value.contains("name") && value.contains("function") && value["function"].is_object()) {
      value = Json(std::move(value["function"]));
    }
    const bool has_name = value.contains("name") && value["name"].is_string();
    const DeclaredTool tool = has_name ? DeclaredTool(tools_, value["name"].get<std::string>()) : DeclaredTool();
    if (!may_call(tool)) return is_wrapped_ ? Verdict::broken : Verdict::prose;
    if (read.reading != Reading::complete) return Verdict::broken;
    const bool needs_key = !is_triggered_ || (read.slips.lacks_bracket && in_.at_end());
    if (needs_key && !arguments_key(value, tool)) return Verdict::prose;
    return add_call(tool, arguments_in(std::move(value), tool), read.slips) ? Verdict::calls : Verdict::broken;
  }

  Verdict bracketed_arguments(const DeclaredTool& tool) {
    // Where no marker closes a call, the end of the reply does.
    MendedJson read = json(syntax_.close.empty() && !text_.context.is_thought ? 1 : 0);
    if (read.reading != Reading::complete) return Verdict::broken;
    if (read.slips.lacks_bracket && in_.at_end() && !tool.has_all_required(read.value)) return Verdict::broken;
    return add_call(tool, as_object(std::move(read.value)), read.slips) ? end_of_brackets() : Verdict::broken;
  }

  Verdict end_of_brackets() {
    if (has_fence_ || contains(syntax_.close, kFence)) in_.take_word(kFence);
    closers_ = markup_.take_closers(in_);
    if (closers_.closes_value && read_.is_raw) return Verdict::orphan;
    if (closers_.closes_call && take_spare_brackets() > 0) markup_.take_closers(in_);
    take_cut_closer();
    if (Cursor next = in_; !next.take_longest(kSeparators).empty() && sees_call_or_end(next)) in_ = next;
    const bool may_be_in_string = !closers_.closes_call || text_.context.is_within_line || text_.context.follows_markup;
    if (may_be_in_string && in_.sees_one_of("\"'\\")) return Verdict::broken;
    return (closers_.closes_call && !lacks_bracket_) || !goes_on() ? Verdict::calls : Verdict::broken;
  }

  // What a limit has left of a closing marker is no text.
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

  // Whether more of the arguments seems to follow their last bracket, as it does after a quote that was not escaped.
  // Prose has quotes too, but in pairs, and not as keys and items have them.
  bool goes_on() const {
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

  Verdict named_call() {
    const DeclaredTool tool = take_tool();
    if (!may_call(tool) || (!tool && !syntax_.envelope_key.empty())) return Verdict::prose;
    take_header();
    const Cursor next = in_.after_space();
    const bool may_be_list = markup_.header.empty() || has_header_ || !markup_.header.front().starts_with('[');
    if (next.sees_one_of("{(") || next.sees("\"{") || (may_be_list && next.sees("["))) {
      // `<tool_call> tags (and so on)` is prose.
      return tool || has_header_ || in_.sees("{") ? bracketed_arguments(tool) : Verdict::prose;
    }
    if (!tool && next.sees(markup_.value_close)) return Verdict::prose;
    if (syntax_.notation.tags) return tagged_arguments(tool);
    closers_ = markup_.take_closers(in_);
    if (!tool || !closers_.closes_call || !tool.has_all_required(Json::object())) return Verdict::prose;
    read_.calls.push_back({.name = tool.name(), .arguments = "{}"});
    return Verdict::calls;
  }

  DeclaredTool take_tool() {
    const bool has_quotes = in_.take("\"");
    const Cursor start = in_.after_space();
    const std::string_view name = CallMarkup::take_name(in_);
    if (has_quotes) in_.take("\"");
    if (markup_.value_open.empty() || !in_.sees(markup_.key_close)) return {tools_, name};
    // The first key has lost its opening tag, and so sticks to the name.
    std::vector<DeclaredTool> meant;
    for (const Tool& tool : tools_) {
      if (!name.starts_with(tool.name)) continue;
      DeclaredTool one(tools_, tool.name);
      if (one.keys().contains(std::string(name.substr(tool.name.size())))) meant.push_back(std::move(one));
    }
    if (meant.size() != 1) return {};
    in_ = start;
    in_.skip(meant.front().name().size());
    return meant.front();
  }

  // Before the header's last marker may stand a call's id or a channel, but neither arguments nor another call.
  void take_header() {
    if (markup_.header.empty()) return take_fence();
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

  Verdict tagged_arguments(const DeclaredTool& tool) {
    const TaggedArguments read = read_tagged_arguments(in_, markup_, tool);
    closers_ = read.closers;
    is_read_through_ = !read.values.empty();
    if (read.values.empty() && !is_call_without_arguments(tool)) return Verdict::prose;
    if (closers_.starts_over) return Verdict::orphan;
    if (read.is_cut_off || read.is_ambiguous) return Verdict::broken;
    if (closers_.closes_call) {
      take_cut_closer();
    } else if (!tool.has_all_required(read.values) || !sees_call_or_end(in_)) {
      return Verdict::broken;
    }
    read_.is_raw = !read.values.empty();
    read_.is_guess = read.has_unclosed_value || !closers_.closes_call;
    read_.calls.push_back({.name = tool.name(), .arguments = write_json(read.values)});
    return Verdict::calls;
  }

  // `Write <tool_call> or </tool_call>` is no call to `or`.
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
  ReadCalls read_;
  Closers closers_;
  bool is_triggered_ = false;
  bool is_wrapped_ = false;  // by a marker that only calls have
  bool is_declared_ = true;
  bool is_in_list_ = false;
  bool is_read_through_ = false;  // its arguments, so that a call that they quote is not looked for again
  bool has_header_ = false;
  bool has_fence_ = false;
  bool lacks_bracket_ = false;
};

bool sees_call(const Cursor& in, const CallSyntax& syntax) {
  const auto is_next = [&](std::string_view trigger) { return in.sees(trimmed(trigger)); };
  return std::ranges::any_of(syntax.triggers, is_next) || std::ranges::any_of(syntax.weak_triggers, is_next);
}

// A code block that holds nothing but calls to declared tools. Models write both their calls and samples of calls so,
// and only what follows tells which. Of any other block, the fence is prose.
ReadCalls read_code_block(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools) {
  bool reached_end = false;
  const Cursor start(text.text, reached_end);
  Cursor in = start;
  in.take(kFence);
  in.take_until_one_of(" \n`<{[", kLongestLanguage);
  ReadCalls block{.verdict = Verdict::calls, .must_be_last = true};
  bool is_calls = in.take("\n");
  while (is_calls && sees_call(in.after_space(), *markup.syntax)) {
    in = in.after_space();
    const ReadCalls read =
        CallReader({text.text.substr(in.since(start).size()), text.end, text.context}, markup, tools).read();
    if (read.verdict == Verdict::undecided) return {};
    const auto is_declared = [&](const ToolCall& call) { return static_cast<bool>(DeclaredTool(tools, call.name)); };
    is_calls = !read.calls.empty() && std::ranges::all_of(read.calls, is_declared);
    block.calls.insert(block.calls.end(), read.calls.begin(), read.calls.end());
    block.is_raw |= read.is_raw;
    in.skip(read.size);
  }
  is_calls = is_calls && !block.calls.empty() && in.take_word(kFence) && (in.at_end() || in.sees_one_of(" \n<"));
  if (reached_end && text.end == CallText::End::open) return {};
  block.size = in.since(start).size();
  return is_calls ? block : ReadCalls{.verdict = Verdict::prose, .size = kFence.size()};
}

}  // namespace

ReadCalls read_calls(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools) {
  return text.text.starts_with(kFence) ? read_code_block(text, markup, tools) : CallReader(text, markup, tools).read();
}

}  // namespace samovar
