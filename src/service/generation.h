// One choice while the engine works on it: turns logits and tokens into deltas. Once it has been given to the engine,
// only the engine's thread touches it. A mask worker shares its steering.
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
    std::vector<std::string> stop_texts;          // the client's, for the answer's text only
    std::vector<std::string> turn_ends;           // the template's
    std::optional<ReplyReader::Options> reading;  // without it, all is text
    std::vector<TokenId> markers;                 // the control tokens that are not dropped from the text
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
  void report(PromptProgress progress);
  void see(size_t slot, std::span<const float> logits);
  bool take(TokenId token);
  ScoredToken score(TokenId token) const;
  bool is_over() const;
  void add_answer(std::string_view text);
  void add_text(const std::string& text);
  void add_pieces(std::vector<ReplyPiece> pieces);
  void read(const std::string& text);
  void post();

  const Tokenizer& tokenizer_;
  Setup setup_;
  std::function<void(Delta)> post_;
  StopFilter text_;
  std::optional<ReplyReader> reader_;
  StopFilter answer_;
  LineWatcher lines_;
  std::shared_ptr<ConstrainedDecoding> constraints_;
  ScoreAligner aligner_;
  std::vector<TokenId> scored_prompt_;
  std::span<const float> logits_;    // valid during a step
  std::optional<size_t> evaluated_;  // as last reported
  bool has_called_ = false;
  bool is_all_text_ = true;
  Delta next_;
};

}  // namespace samovar
