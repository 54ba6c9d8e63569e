// The streaming reasoning and tool-call parser: splits a reply, as it is generated, into reasoning, text and tool
// calls. The result does not depend on how the reply is divided into chunks. A call is held back, with all that follows
// it, for as long as it may still turn out to be text.
//
// ReplyScanner finds the markers and runs the tool-call parser. This class decides which of the calls count, and when
// to emit them.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/reply/reply_scanner.h"

namespace samovar {

struct ReasoningPiece {
  std::string text;
};

struct TextPiece {
  std::string text;
};

using ReplyPiece = std::variant<ReasoningPiece, TextPiece, ToolCall>;

// Whether the model ended the reply, or something else did, such as a token limit.
enum class ReplyEnd { by_model, cut_off };

class ReplyReader {
 public:
  using Options = ReplyOptions;

  explicit ReplyReader(const Options& options);

  std::vector<ReplyPiece> push(std::string_view text);
  std::vector<ReplyPiece> finish(ReplyEnd end = ReplyEnd::by_model);

  bool is_reasoning() const { return scanner_.is_reasoning(); }

 private:
  // The state of the reasoning or the answer text. White space next to a marker is dropped with the marker, so it is
  // held back until more text shows that no marker follows.
  struct Channel {
    std::string held_space;
    bool has_text = false;
    bool follows_marker = false;
  };

  void hold(ReplySegment segment);
  void demote_provisional_calls();
  void demote_unconfirmed_calls();
  void flush();
  void emit(ReplySegment& segment);
  void emit_text(const ReplySegment& segment);

  Options options_;
  ReplyScanner scanner_;
  std::vector<ReplySegment> held_;
  std::vector<size_t> provisional_;  // indexes into held_ of the calls that count only if no prose follows
  bool holds_raw_call_ = false;
  bool has_called_ = false;
  Channel reasoning_;
  Channel answer_;
  std::vector<ReplyPiece> pieces_;
};

}  // namespace samovar
