#include "text/reply/reply_scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "text/reply/declared_tool.h"

namespace samovar {
namespace {

// An incomplete call is parsed again from its start when more text arrives. Beyond kShortCall bytes it must first grow
// by 1/kGrowthDivisor, which keeps the total cost linear.
constexpr size_t kShortCall = 1024;
constexpr size_t kGrowthDivisor = 8;
constexpr size_t kMaxReparses = 8;  // each may scan to the end of the reply

}  // namespace

ReplyScanner::ReplyScanner(const ReplyOptions& options)
    : options_(options),
      markup_(options.syntax),
      context_{.in_reasoning = options.start == ReplyStart::in_reasoning,
               .follows_prose = options.start == ReplyStart::in_answer},
      answered_(options.start == ReplyStart::in_answer),
      looks_for_reasoning_(options.start == ReplyStart::fresh) {
  const ReasoningSyntax& reasoning = *options.syntax.reasoning;
  markers_.push_back({std::string(reasoning.open), Meaning::open_reasoning});
  markers_.push_back({std::string(reasoning.close), Meaning::close_reasoning});
  for (const std::string_view text : {reasoning.after_close, reasoning.answer_open}) {
    if (!text.empty() && !options.answer_is_verbatim) markers_.push_back({std::string(text), Meaning::close_reasoning});
  }
  for (const std::string_view text : reasoning.ignored) markers_.push_back({std::string(text), Meaning::nothing});
  if (!options.tools.empty()) add_call_markers();
  for (const Marker& marker : markers_) {
    if (first_bytes_.find(marker.text.front()) == std::string::npos) first_bytes_ += marker.text.front();
  }
}

void ReplyScanner::add_call_markers() {
  const CallSyntax& syntax = *options_.syntax.calls;
  const auto add_all = [&](const std::vector<std::string_view>& texts) {
    for (const std::string_view text : texts) markers_.push_back({std::string(text), Meaning::call});
  };
  add_all(syntax.triggers);
  if (options_.answer_is_verbatim) return;
  add_all(markup_.all_closers);
  if (options_.follows_grammar) return;
  add_all({kFence});
  add_all(syntax.weak_triggers);
  if (!syntax.weak_triggers.empty()) return;
  // In these syntaxes only the trigger precedes the name, so a call that lacks the trigger begins with the tool's name.
  const std::string_view after_name = markup_.header.empty() ? markup_.key_open : markup_.header.front();
  for (const Tool& tool : options_.tools) {
    markers_.push_back({fmt::format("{}{}", tool.name, after_name), Meaning::call});
  }
}

bool ReplyScanner::is_active(Meaning meaning) const {
  if (is_reasoning()) {
    return meaning == Meaning::close_reasoning ||
           (meaning == Meaning::call && !options_.answer_is_verbatim && !options_.tools.empty());
  }
  if (answered_ && options_.answer_is_verbatim) return false;
  if (meaning == Meaning::call) return !options_.tools.empty();
  if (!options_.syntax.reasoning->ignored.empty()) return meaning != Meaning::close_reasoning;
  // Until the answer has begun, a model may reason once more, or close its reasoning twice.
  return looks_for_reasoning_ && (meaning == Meaning::open_reasoning || !options_.answer_is_verbatim);
}

// The active marker at this position, or null. Unless the text is whole, a marker also matches if the text ends partway
// through it.
const ReplyScanner::Marker* ReplyScanner::marker_at(size_t at, bool is_whole) const {
  const std::string_view rest = std::string_view(text_).substr(at);
  if (is_name_byte(rest.front()) && is_name_byte(at == start_ ? byte_before_ : text_[at - 1])) return nullptr;
  const auto found = std::ranges::find_if(markers_, [&](const Marker& marker) {
    return (rest.starts_with(marker.text) || (!is_whole && marker.text.starts_with(rest))) && is_active(marker.meaning);
  });
  return found == markers_.end() ? nullptr : &*found;
}

void ReplyScanner::note_text(std::string_view text) {
  const std::string_view last_line = text.substr(text.rfind('\n') + 1);
  if (last_line.size() < text.size()) context_.is_within_line = false;
  if (trimmed(text).empty()) return;
  context_.is_within_line |= !trimmed(last_line).empty();
  context_.follows_prose = true;
  if (is_reasoning()) return;
  answered_ = true;
  looks_for_reasoning_ = false;
}

void ReplyScanner::add(ReplySegment::Kind kind, size_t size, ParsedCalls parsed) {
  if (size == 0) return;
  std::string text = text_.substr(start_, size);
  start_ += size;
  byte_before_ = text.back();
  if (kind == ReplySegment::Kind::text || (kind == ReplySegment::Kind::call_attempt && parsed.calls.empty()))
    note_text(text);
  const bool marker_may_follow = is_reasoning() || is_active(Meaning::open_reasoning) || is_active(Meaning::call);
  segments_.push_back({kind, std::move(text), is_reasoning(), marker_may_follow, std::move(parsed)});
}

// The text in which to parse a call. Inside reasoning, it stops at the marker that closes the reasoning.
CallText ReplyScanner::call_text(CallText::End end) {
  const std::string_view all = text_;
  if (!is_reasoning()) return {all.substr(start_), end, context_};
  const ReasoningSyntax& syntax = *options_.syntax.reasoning;
  for (reasoning_end_ = std::max(reasoning_end_, start_); reasoning_end_ < all.size(); ++reasoning_end_) {
    const std::string_view rest = all.substr(reasoning_end_);
    const auto is_begun = [&](std::string_view marker) {
      return rest.size() < marker.size() && marker.starts_with(rest);
    };
    if (end == CallText::End::open && (is_begun(syntax.close) || (quoted_reasoning_depth_ && is_begun(syntax.open))))
      break;
    if (quoted_reasoning_depth_ && rest.starts_with(syntax.open)) ++*quoted_reasoning_depth_;
    if (!rest.starts_with(syntax.close)) continue;
    if (quoted_reasoning_depth_.value_or(0) == 0) break;
    --*quoted_reasoning_depth_;
  }
  const bool is_closed = all.substr(reasoning_end_).starts_with(syntax.close);
  return {all.substr(start_, reasoning_end_ - start_), is_closed ? CallText::End::by_model : end, context_};
}

// Whether a call was cut short by a closing marker that may belong to reasoning quoted in one of the call's values.
bool ReplyScanner::quotes_reasoning(const CallText& text, const ParsedCalls& parsed) const {
  return is_reasoning() && parsed.outcome == ParsedCalls::Outcome::malformed && parsed.size == text.text.size() &&
         contains(text.text, options_.syntax.reasoning->open);
}

bool ReplyScanner::parse_call(CallText::End end) {
  using Outcome = ParsedCalls::Outcome;
  const CallText text = call_text(end);
  const size_t size = text.text.size();
  if (text.end == CallText::End::open && size < next_attempt_) return false;
  ParsedCalls parsed = parse_tool_calls(text, markup_, options_.tools);
  const bool waits = parsed.outcome == Outcome::incomplete;
  next_attempt_ = waits && size > kShortCall ? size + size / kGrowthDivisor : 0;
  if (waits) return false;
  if (quoted_reasoning_depth_) {
    quoted_reasoning_depth_.reset();
    reasoning_end_ = start_;
  } else if (reparse_count_ < kMaxReparses && quotes_reasoning(text, parsed)) {
    ++reparse_count_;
    quoted_reasoning_depth_ = 0;
    reasoning_end_ = start_;
    return parse_call(end);
  }

  const bool is_malformed = parsed.outcome == Outcome::malformed || parsed.outcome == Outcome::unmatched_close;
  const auto is_written = [&](std::string_view trigger) { return contains(text.text.substr(0, parsed.size), trigger); };
  context_.follows_malformed_call |= is_malformed;
  context_.follows_markup |=
      parsed.calls.empty() && (is_malformed || std::ranges::any_of(markup_.syntax->triggers, is_written));
  context_.follows_raw_call |= !parsed.calls.empty() && parsed.has_raw_values;
  const size_t parsed_size = parsed.size;
  add(ReplySegment::Kind::call_attempt, parsed_size, std::move(parsed));
  return true;
}

// The unread text starts with the marker. Returns false if more text is needed.
bool ReplyScanner::parse_marker(const Marker& marker, CallText::End end) {
  if (text_.size() - start_ < marker.text.size()) return false;
  if (marker.meaning == Meaning::call) return parse_call(end);
  if (marker.meaning == Meaning::nothing) {
    add(ReplySegment::Kind::other_marker, marker.text.size());
    return true;
  }
  add(ReplySegment::Kind::reasoning_marker, marker.text.size());
  context_ = {.in_reasoning = marker.meaning == Meaning::open_reasoning,
              .follows_prose = answered_,
              .follows_raw_call = context_.follows_raw_call};
  looks_for_reasoning_ = !answered_ && !options_.answer_is_verbatim;
  return true;
}

std::vector<ReplySegment> ReplyScanner::scan(std::string_view more, CallText::End end) {
  text_ += more;
  for (size_t at = start_; start_ < text_.size();) {
    at = std::min(text_.find_first_of(first_bytes_, at), text_.size());
    const Marker* marker = at < text_.size() ? marker_at(at, end != CallText::End::open) : nullptr;
    if (marker == nullptr && at < text_.size()) {
      ++at;
    } else if (at > start_) {
      add(ReplySegment::Kind::text, at - start_);  // this text may make the marker inactive
    } else if (marker != nullptr && parse_marker(*marker, end)) {
      at = start_;
    } else {
      break;
    }
  }
  text_.erase(0, start_);
  reasoning_end_ -= std::min(reasoning_end_, start_);
  start_ = 0;
  return std::exchange(segments_, {});
}

}  // namespace samovar
