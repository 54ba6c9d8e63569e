// Constrained decoding for one choice: computes the mask of the tokens that may come next. The mask combines the
// grammar and the request's TokenLimits, and forces the end of reasoning once its budget is spent.
#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "service/token_limits.h"
#include "text/grammar/token_filter.h"

namespace samovar {

struct ReasoningBudget {
  size_t tokens = SIZE_MAX;
  std::vector<TokenId> close;        // forced once the budget is spent
  std::vector<TokenId> close_again;  // forced if the model starts reasoning again; they also open the answer
};

// The constructor and prepare_mask() throw if the grammar is too ambiguous to follow.
class ConstrainedDecoding {
 public:
  ConstrainedDecoding(std::optional<TokenFilter> filter, std::optional<TokenLimiter> limiter, ReasoningBudget budget,
                      bool is_reasoning);

  // Null allows every token. Unless may_mask(), it is always null.
  bool may_mask() const { return needs_prepare_mask() || budget_.tokens != SIZE_MAX; }
  const TokenMask* allowed() const { return forced_.empty() ? unforced_ : &only_forced_; }

  // Takes the sampled token, its text, and whether the model is still reasoning after it.
  void accept(TokenId token, std::string_view text, bool is_reasoning);

  // If needs_prepare_mask(), then prepare_mask() must run between accept() and allowed(). It may be slow, and may run
  // on another thread, concurrently with the three getters below. It returns false if no token may follow.
  bool needs_prepare_mask() const { return filter_ || limiter_; }
  bool prepare_mask();

  bool may_end() const { return !limiter_ || limiter_->may_end(); }
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  size_t grammar_bytes() const { return grammar_bytes_; }  // the grammar state's memory, as of the last mask

 private:
  void update_mask();

  std::optional<TokenFilter> filter_;
  std::optional<TokenLimiter> limiter_;
  ReasoningBudget budget_;
  bool is_reasoning_;
  size_t reasoning_tokens_ = 0;
  std::string last_text_;
  std::atomic<size_t> grammar_bytes_ = 0;
  const TokenMask* unforced_ = nullptr;
  std::deque<TokenId> forced_;
  TokenMask only_forced_;
};

}  // namespace samovar
