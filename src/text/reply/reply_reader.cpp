#include "text/reply/reply_reader.h"

#include <utility>

#include "base/strings.h"

namespace samovar {
namespace {

template <class Piece>
void append_piece(std::vector<ReplyPiece>& pieces, const std::string& text) {
  if (pieces.empty() || !std::holds_alternative<Piece>(pieces.back())) pieces.emplace_back(Piece{});
  std::get<Piece>(pieces.back()).text += text;
}

bool is_prose(const ReplySegment& segment) {
  if (segment.kind == ReplySegment::Kind::text) return !trimmed(segment.text).empty();
  return segment.kind == ReplySegment::Kind::call_attempt && segment.parsed.calls.empty() &&
         segment.parsed.outcome != ParsedCalls::Outcome::stray_markers;
}

}  // namespace

ReplyReader::ReplyReader(const Options& options) : options_(options), scanner_(options) {
  reasoning_.follows_marker = true;
  if (is_reasoning() && options.inlines_reasoning) {
    pieces_.emplace_back(TextPiece{std::string(options.syntax.reasoning->open)});
  }
}

// Demoting a segment clears its calls, so that it is emitted as its original text.
void ReplyReader::demote_provisional_calls() {
  for (const size_t index : std::exchange(provisional_, {})) held_[index].parsed.calls.clear();
}

// For a reply that was cut off. Where values have no escapes, the last call's closing markers may be part of a value
// that would have gone on. Only the start of another call shows that they were not.
void ReplyReader::demote_unconfirmed_calls() {
  ReplySegment* last_attempt = nullptr;
  for (ReplySegment& segment : held_) {
    if (!segment.parsed.calls.empty() || segment.parsed.outcome == ParsedCalls::Outcome::malformed)
      last_attempt = &segment;
    if (segment.parsed.has_guessed_end || segment.parsed.must_be_last) segment.parsed.calls.clear();
  }
  if (last_attempt != nullptr && last_attempt->parsed.has_raw_values) last_attempt->parsed.calls.clear();
}

void ReplyReader::hold(ReplySegment segment) {
  const bool is_call = !segment.parsed.calls.empty();
  // A call in the answer shows that the calls in the reasoning were not meant to be run.
  const bool overrides_reasoning =
      is_call && !segment.in_reasoning && !provisional_.empty() && held_[provisional_.back()].in_reasoning;
  if (is_prose(segment) || overrides_reasoning) demote_provisional_calls();
  if (segment.parsed.outcome == ParsedCalls::Outcome::unmatched_close) {
    for (ReplySegment& earlier : held_) earlier.parsed.calls.clear();
    flush();
  }
  if (is_call && options_.takes_one_call && provisional_.empty()) flush();

  if (is_call && segment.parsed.must_be_last) {
    provisional_.push_back(held_.size());
  } else if (is_call) {
    holds_raw_call_ |= segment.parsed.has_raw_values || segment.parsed.has_guessed_end;
  }
  held_.push_back(std::move(segment));
  if (provisional_.empty() && !holds_raw_call_) flush();
}

void ReplyReader::flush() {
  for (ReplySegment& segment : held_) emit(segment);
  held_.clear();
  provisional_.clear();
  holds_raw_call_ = false;
}

void ReplyReader::emit(ReplySegment& segment) {
  using Kind = ReplySegment::Kind;
  if (segment.kind == Kind::reasoning_marker && options_.inlines_reasoning) {
    emit_text(segment);
    return;
  }
  const bool is_markup = segment.kind == Kind::reasoning_marker || segment.kind == Kind::other_marker ||
                         !segment.parsed.calls.empty() ||
                         (segment.parsed.outcome == ParsedCalls::Outcome::stray_markers && has_called_);
  if (!is_markup) {
    emit_text(segment);
    return;
  }
  for (ToolCall& call : segment.parsed.calls) pieces_.emplace_back(std::move(call));
  has_called_ |= !segment.parsed.calls.empty();
  answer_.follows_marker = true;
}

void ReplyReader::emit_text(const ReplySegment& segment) {
  const bool in_reasoning = segment.in_reasoning && !options_.inlines_reasoning;
  Channel& channel = in_reasoning ? reasoning_ : answer_;
  if (trimmed(segment.text).empty() && segment.marker_may_follow) {
    channel.held_space += segment.text;
    return;
  }
  std::string text = std::exchange(channel.held_space, {}) + segment.text;
  if (channel.follows_marker && !channel.has_text) text = trimmed_start(text);
  if (segment.marker_may_follow) {
    channel.held_space = text.substr(trimmed_end(text).size());
    text.resize(text.size() - channel.held_space.size());
  }
  if (text.empty()) return;
  channel.has_text = true;
  channel.follows_marker = false;
  if (in_reasoning) {
    append_piece<ReasoningPiece>(pieces_, text);
  } else {
    append_piece<TextPiece>(pieces_, text);
  }
}

std::vector<ReplyPiece> ReplyReader::push(std::string_view text) {
  for (ReplySegment& segment : scanner_.scan(text, CallText::End::open)) hold(std::move(segment));
  return std::exchange(pieces_, {});
}

std::vector<ReplyPiece> ReplyReader::finish(ReplyEnd end) {
  const bool is_cut_off = end == ReplyEnd::cut_off;
  for (ReplySegment& segment : scanner_.scan("", is_cut_off ? CallText::End::cut_off : CallText::End::by_model)) {
    hold(std::move(segment));
  }
  if (is_cut_off) demote_unconfirmed_calls();
  flush();
  if (!answer_.follows_marker && !answer_.held_space.empty()) {
    append_piece<TextPiece>(pieces_, std::exchange(answer_.held_space, {}));
  }
  return std::exchange(pieces_, {});
}

}  // namespace samovar
