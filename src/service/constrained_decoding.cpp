#include "service/constrained_decoding.h"

#include <utility>

namespace samovar {

ConstrainedDecoding::ConstrainedDecoding(std::optional<TokenFilter> filter, std::optional<TokenLimiter> limiter,
                                         ReasoningBudget budget, bool is_reasoning)
    : filter_(std::move(filter)),
      limiter_(std::move(limiter)),
      budget_(std::move(budget)),
      is_reasoning_(is_reasoning) {
  update_mask();
}

void ConstrainedDecoding::update_mask() {
  const TokenMask* from_grammar = filter_ ? &filter_->allowed() : nullptr;
  if (filter_) grammar_bytes_ = filter_->bytes();
  unforced_ = limiter_ ? &limiter_->narrow(from_grammar) : from_grammar;
  if (forced_.empty() && is_reasoning_ && reasoning_tokens_ >= budget_.tokens) {
    forced_.assign(budget_.close.begin(), budget_.close.end());
    budget_.close = budget_.close_again;
  }
  if (!forced_.empty() && from_grammar != nullptr && !from_grammar->has(forced_.front())) forced_.clear();
  if (forced_.empty()) return;
  only_forced_ = TokenMask(index_of(forced_.front()) + 1);
  only_forced_.add(forced_.front());
}

void ConstrainedDecoding::accept(TokenId token, std::string_view text, bool is_reasoning) {
  if (std::exchange(is_reasoning_, is_reasoning)) ++reasoning_tokens_;
  if (!forced_.empty()) forced_.pop_front();
  if (limiter_) limiter_->accept(token);
  last_text_ = text;
  if (!needs_prepare_mask()) update_mask();
}

bool ConstrainedDecoding::prepare_mask() {
  if (filter_ && (!filter_->accept(last_text_) || filter_->is_finished())) return false;
  update_mask();
  return true;
}

}  // namespace samovar
