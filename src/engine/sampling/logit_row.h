// Gives the sampler a whole row of logits, also when a GPU has sent only the top ones. The others then read as minus
// infinity, which changes no token as long as Sampler::needs_only_top() holds.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "plan/backend.h"

namespace samovar {

class LogitRow {
 public:
  explicit LogitRow(size_t vocabulary_size) : vocabulary_size_(vocabulary_size) {}

  // The result is valid until the next call, and no longer than `logits`.
  std::span<const float> read(const Logits& logits, size_t output) {
    if (logits.tokens == nullptr) return logits[output];
    row_.resize(vocabulary_size_, kAbsent);
    for (const TokenId token : present_) row_[index_of(token)] = kAbsent;
    present_.clear();
    for (size_t i = 0; i < logits.width; ++i) {
      const TokenId token = logits.token_at(output, i);
      if (index_of(token) < row_.size()) row_[index_of(present_.emplace_back(token))] = logits[output][i];
    }
    return row_;
  }

 private:
  static constexpr float kAbsent = -std::numeric_limits<float>::infinity();

  size_t vocabulary_size_;
  std::vector<float> row_;
  std::vector<TokenId> present_;  // the tokens whose logits are in row_
};

}  // namespace samovar
