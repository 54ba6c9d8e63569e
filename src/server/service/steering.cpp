#include "server/service/steering.h"

#include <utility>

namespace samovar::server {

Steering::Steering(std::optional<TokenFilter> filter, ReasoningBudget budget, bool is_reasoning)
    : filter_(std::move(filter)), budget_(std::move(budget)), is_reasoning_(is_reasoning) {
  look_ahead();
}

void Steering::look_ahead() {
  if (filter_) from_grammar_ = &filter_->allowed();
  if (forced_.empty() && is_reasoning_ && reasoning_tokens_ >= budget_.tokens) {
    forced_.assign(budget_.close.begin(), budget_.close.end());
    budget_.close = budget_.close_for_good;
  }
  if (!forced_.empty() && from_grammar_ != nullptr && !from_grammar_->has(forced_.front())) forced_.clear();
  if (forced_.empty()) return;
  only_forced_ = TokenMask(index_of(forced_.front()) + 1);
  only_forced_.add(forced_.front());
}

bool Steering::follow(std::string_view text, bool is_reasoning) {
  if (std::exchange(is_reasoning_, is_reasoning)) ++reasoning_tokens_;
  if (!forced_.empty()) forced_.pop_front();
  if (filter_ && (!filter_->accept(text) || filter_->is_finished())) return false;
  look_ahead();
  return true;
}

}  // namespace samovar::server
