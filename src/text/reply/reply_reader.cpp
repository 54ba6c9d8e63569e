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
  return segment.kind == ReplySegment::Kind::attempt && segment.read.calls.empty() &&
         segment.read.verdict != ReadCalls::Verdict::stray;
}

}  // namespace

ReplyReader::ReplyReader(const Options& options) : options_(options), scanner_(options) {
  thought_.follows_marker = true;
  if (is_reasoning() && options.inlines_reasoning) {
    pieces_.emplace_back(TextPiece{std::string(options.syntax.reasoning->open)});
  }
}

// A segment whose calls are withdrawn is given as the text that it stood for.
void ReplyReader::withdraw_doubted() {
  for (const size_t index : std::exchange(doubted_, {})) held_[index].read.calls.clear();
}

// For a reply that was cut off. Where values have no escapes, the last call's closing markers may be part of a value
// that would have gone on. Only the start of another call shows that they were not.
void ReplyReader::withdraw_unconfirmed() {
  ReplySegment* last_attempt = nullptr;
  for (ReplySegment& segment : held_) {
    if (!segment.read.calls.empty() || segment.read.verdict == ReadCalls::Verdict::broken) last_attempt = &segment;
    if (segment.read.is_guess || segment.read.must_be_last) segment.read.calls.clear();
  }
  if (last_attempt != nullptr && last_attempt->read.is_raw) last_attempt->read.calls.clear();
}

void ReplyReader::hold(ReplySegment segment) {
  const bool is_call = !segment.read.calls.empty();
  // A call in the answer shows that those in the reasoning were only thoughts.
  const bool ends_thoughts = is_call && !segment.is_thought && !doubted_.empty() && held_[doubted_.back()].is_thought;
  if (is_prose(segment) || ends_thoughts) withdraw_doubted();
  if (segment.read.verdict == ReadCalls::Verdict::orphan) {
    for (ReplySegment& earlier : held_) earlier.read.calls.clear();
    release();
  }
  if (is_call && options_.takes_one_call && doubted_.empty()) release();

  if (is_call && segment.read.must_be_last) {
    doubted_.push_back(held_.size());
  } else if (is_call) {
    holds_raw_call_ |= segment.read.is_raw || segment.read.is_guess;
  }
  held_.push_back(std::move(segment));
  if (doubted_.empty() && !holds_raw_call_) release();
}

void ReplyReader::release() {
  for (ReplySegment& segment : held_) give(segment);
  held_.clear();
  doubted_.clear();
  holds_raw_call_ = false;
}

void ReplyReader::give(ReplySegment& segment) {
  using Kind = ReplySegment::Kind;
  if (segment.kind == Kind::reasoning_marker && options_.inlines_reasoning) return give_text(segment);
  const bool is_markup = segment.kind == Kind::reasoning_marker || segment.kind == Kind::other_marker ||
                         !segment.read.calls.empty() ||
                         (segment.read.verdict == ReadCalls::Verdict::stray && has_called_);
  if (!is_markup) return give_text(segment);
  for (ToolCall& call : segment.read.calls) pieces_.emplace_back(std::move(call));
  has_called_ |= !segment.read.calls.empty();
  answer_.follows_marker = true;
}

void ReplyReader::give_text(const ReplySegment& segment) {
  const bool is_thought = segment.is_thought && !options_.inlines_reasoning;
  Channel& channel = is_thought ? thought_ : answer_;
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
  if (is_thought) {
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
  if (is_cut_off) withdraw_unconfirmed();
  release();
  if (!answer_.follows_marker && !answer_.held_space.empty()) {
    append_piece<TextPiece>(pieces_, std::exchange(answer_.held_space, {}));
  }
  return std::exchange(pieces_, {});
}

}  // namespace samovar
