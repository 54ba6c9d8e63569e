// Sorts a reply, as it is written, into reasoning, text and tool calls. However the reply is cut into pieces, the
// result is the same. A call is held back, with all that follows it, for as long as it may still turn out to be text.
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
  // White space next to a marker belongs to the marker, so it is held until more text shows that it does not.
  struct Channel {
    std::string held_space;
    bool has_text = false;
    bool follows_marker = false;
  };

  void hold(ReplySegment segment);
  void withdraw_doubted();
  void withdraw_unconfirmed();
  void release();
  void give(ReplySegment& segment);
  void give_text(const ReplySegment& segment);

  Options options_;
  ReplyScanner scanner_;
  std::vector<ReplySegment> held_;
  std::vector<size_t> doubted_;  // the held calls that must be the last
  bool holds_raw_call_ = false;
  bool has_called_ = false;
  Channel thought_;
  Channel answer_;
  std::vector<ReplyPiece> pieces_;
};

}  // namespace samovar
