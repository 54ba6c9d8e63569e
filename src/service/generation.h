// The task for one choice: turns its logits and tokens into deltas. Each token's bytes pass through these stages:
//
// - turn_end_filter_ stops at the template's stop texts;
// - reader_ splits the text into reasoning, answer and tool calls;
// - stop_filter_ and line_watcher_ apply the request's stop texts and line limits to the answer.
//
// Once submitted, only the engine thread touches it. Its ConstrainedDecoding is shared with a mask worker.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/constrained_decoding.h"
#include "service/line_limits.h"
#include "service/reply.h"
#include "service/score_aligner.h"
#include "service/stop_filter.h"
#include "service/task.h"

namespace samovar {

class Generation : public Task {
 public:
  struct Setup {
    size_t choice = 0;
    Request request;
    std::vector<std::string> stop_texts;                 // the request's, which apply only to the answer
    std::vector<std::string> turn_ends;                  // the template's stop texts
    std::optional<ReplyReader::Options> reader_options;  // if not set, all output is answer text
    std::vector<TokenId> markers;                        // the control tokens that are not dropped from the text
    bool drops_first_space = false;
    bool stops_after_call = false;
    std::optional<TokenFilter> filter;
    ReasoningBudget budget;
    std::optional<size_t> top_logprobs;
    std::optional<TokenLimiter> limiter;
    LineLimits line_limits;
    bool keeps_stop_text = false;
    bool hides_reasoning = false;
    bool shows_control_tokens = false;
  };

  Generation(const Tokenizer& tokenizer, Setup setup, std::function<void(Delta)> post);

  Request take_request() override;
  void end(Outcome outcome) override;

 private:
  void on_prompt_progress(PromptProgress progress);
  void on_logits(size_t slot, std::span<const float> logits);
  bool on_token(TokenId token);
  ScoredToken score(TokenId token) const;
  bool is_over() const;
  void add_answer(std::string_view text);
  void add_text(const std::string& text);
  void add_pieces(std::vector<ReplyPiece> pieces);
  void parse(const std::string& text);
  void post();

  const Tokenizer& tokenizer_;
  Setup setup_;
  std::function<void(Delta)> post_;
  StopFilter turn_end_filter_;
  std::optional<ReplyReader> reader_;
  StopFilter stop_filter_;
  LineWatcher line_watcher_;
  std::shared_ptr<ConstrainedDecoding> constraints_;
  ScoreAligner aligner_;
  std::vector<TokenId> scored_prompt_;
  std::span<const float> logits_;           // valid during a step
  std::optional<PromptProgress> progress_;  // as it was last posted
  bool has_called_ = false;
  bool is_all_text_ = true;
  Delta next_delta_;
};

}  // namespace samovar
