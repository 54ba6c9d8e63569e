#include "service/token_limits.h"

#include <algorithm>

namespace samovar {

TokenLimiter::TokenLimiter(std::shared_ptr<const TokenLimits> limits, std::vector<TokenId> stop_tokens,
                           size_t vocabulary_size)
    : limits_(std::move(limits)),
      stop_tokens_(std::move(stop_tokens)),
      vocabulary_size_(vocabulary_size),
      all_(vocabulary_size) {
  for (size_t i = 0; i < vocabulary_size; ++i) all_.add(id_at<TokenId>(i));
}

const TokenMask& TokenLimiter::narrow(const TokenMask* wider) {
  const TokenMask& start = wider != nullptr ? *wider : all_;
  narrowed_ = TokenMask(vocabulary_size_);
  if (limits_->allowed.empty()) narrowed_.add(start);
  for (const TokenId token : limits_->allowed) {
    if (start.has(token)) narrowed_.add(token);
  }
  if (!may_end()) {
    for (const TokenId token : stop_tokens_) narrowed_.remove(token);
  }
  for (const std::vector<TokenId>& banned : limits_->banned_sequences) {
    if (banned.empty() || banned.size() > generated_.size() + 1) continue;
    if (std::equal(banned.rbegin() + 1, banned.rend(), generated_.rbegin())) narrowed_.remove(banned.back());
  }
  return narrowed_;
}

}  // namespace samovar
