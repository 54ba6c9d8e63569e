// Splits a reply, as it is generated, into segments: text, markers and attempts at a tool call. Each segment keeps its
// original text. The segments do not depend on how the reply is divided into chunks, except for where plain text is
// split.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/tool_call_parser.h"

namespace samovar {

// Where the reply begins: before any marker, or inside reasoning or an answer that the prompt has opened.
enum class ReplyStart { fresh, in_reasoning, in_answer };

struct ReplyOptions {
  ReplySyntax syntax;
  std::span<const Tool> tools;  // if empty, calls are not parsed
  ReplyStart start = ReplyStart::fresh;
  bool inlines_reasoning = false;   // emit reasoning as text, with its markers
  bool answer_is_verbatim = false;  // once the answer has begun, nothing in it is a marker
  bool follows_grammar = false;     // a call without its trigger would have escaped the grammar, so it is text
  bool takes_one_call = false;      // emit the first call once a second is parsed, not at the reply's end
};

struct ReplySegment {
  enum class Kind { text, reasoning_marker, other_marker, call_attempt };

  Kind kind;
  std::string text;
  bool in_reasoning;
  bool marker_may_follow;
  ParsedCalls parsed;  // set for a call attempt
};

class ReplyScanner {
 public:
  explicit ReplyScanner(const ReplyOptions& options);

  std::vector<ReplySegment> scan(std::string_view more, CallText::End end);
  bool is_reasoning() const { return context_.in_reasoning; }

 private:
  enum class Meaning { open_reasoning, close_reasoning, nothing, call };

  struct Marker {
    std::string text;
    Meaning meaning;
  };

  void add_call_markers();
  bool is_active(Meaning meaning) const;
  const Marker* marker_at(size_t at, bool is_whole) const;
  bool parse_marker(const Marker& marker, CallText::End end);
  bool parse_call(CallText::End end);
  CallText call_text(CallText::End end);
  bool quotes_reasoning(const CallText& text, const ParsedCalls& parsed) const;
  void add(ReplySegment::Kind kind, size_t size, ParsedCalls parsed = {});
  void note_text(std::string_view text);

  ReplyOptions options_;
  CallMarkup markup_;
  std::vector<Marker> markers_;  // if several match at one position, the first wins
  std::string first_bytes_;      // the first byte of each marker
  CallContext context_;
  bool answered_;  // whether any of the answer's text has come
  bool looks_for_reasoning_;
  std::string text_;
  size_t start_ = 0;          // the first byte of text_ that is in no segment yet
  char byte_before_ = ' ';    // the byte before start_
  size_t reasoning_end_ = 0;  // no marker closes the reasoning before this position
  size_t next_attempt_ = 0;   // the size at which an incomplete call is parsed again
  // Set while a call whose arguments quote reasoning markers is parsed a second time: how many of the quoted opening
  // markers are not closed yet.
  std::optional<size_t> quoted_reasoning_depth_;
  size_t reparse_count_ = 0;
  std::vector<ReplySegment> segments_;
};

}  // namespace samovar
