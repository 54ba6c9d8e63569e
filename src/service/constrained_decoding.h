// Limits which token may come next: to those that a grammar and the client's own limits allow, and to the end of
// reasoning once its budget is spent.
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
  std::vector<TokenId> close;
  std::vector<TokenId> close_for_good;  // for a model that starts reasoning again
};

// The constructor and look_ahead() throw if the grammar is too ambiguous to follow.
class ConstrainedDecoding {
 public:
  ConstrainedDecoding(std::optional<TokenFilter> filter, std::optional<TokenLimiter> limiter, ReasoningBudget budget,
                      bool is_reasoning);

  // Null allows all.
  const TokenMask* allowed() const { return forced_.empty() ? unforced_ : &only_forced_; }

  // Takes the chosen token, its text, and whether the model reasons after it.
  void follow(TokenId token, std::string_view text, bool is_reasoning);

  // If there is a mask to work out, look_ahead() must come between follow() and allowed(). It may be slow, and may run
  // on another thread beside the three calls that follow. It returns false if nothing may follow.
  bool needs_look_ahead() const { return filter_ || limiter_; }
  bool look_ahead();

  bool may_end() const { return !limiter_ || limiter_->may_end(); }
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  size_t grammar_bytes() const { return grammar_bytes_; }  // of the state, as of the last mask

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
