// A request's limits on which tokens may be sampled, as in vLLM: `allowed_token_ids`, `min_tokens` and `bad_words`.
#pragma once

#include <memory>
#include <vector>

#include "text/token_mask.h"

namespace samovar {

struct TokenLimits {
  std::vector<TokenId> allowed;  // empty for all
  size_t min_tokens = 0;         // stop tokens are banned until the reply has this many tokens
  std::vector<std::vector<TokenId>> banned_sequences;

  bool is_empty() const { return allowed.empty() && min_tokens == 0 && banned_sequences.empty(); }
};

class TokenLimiter {
 public:
  // The choices of one request share its limits.
  TokenLimiter(std::shared_ptr<const TokenLimits> limits, std::vector<TokenId> stop_tokens, size_t vocabulary_size);

  void accept(TokenId token) { generated_.push_back(token); }
  bool may_end() const { return generated_.size() >= limits_->min_tokens; }

  // The tokens that may come next, out of `wider`, or out of all if that is null. Valid until the next call.
  const TokenMask& narrow(const TokenMask* wider);

 private:
  std::shared_ptr<const TokenLimits> limits_;
  std::vector<TokenId> stop_tokens_;
  size_t vocabulary_size_;
  std::vector<TokenId> generated_;
  TokenMask all_;
  TokenMask narrowed_;
};

}  // namespace samovar
