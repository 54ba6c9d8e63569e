// The token mask of constrained decoding: one bit for each token of the vocabulary, set if the token may come next.
#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.h"
#include "base/sizes.h"

namespace samovar {

class TokenMask {
 public:
  static constexpr size_t kWordBits = 64;

  explicit TokenMask(size_t token_count = 0) : words_(divide_up(token_count, kWordBits)) {}

  void add(TokenId token) { words_[index_of(token) / kWordBits] |= uint64_t{1} << index_of(token) % kWordBits; }
  void add(const TokenMask& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.word(i);
  }
  void remove(TokenId token) { words_[index_of(token) / kWordBits] &= ~(uint64_t{1} << index_of(token) % kWordBits); }
  bool has(TokenId token) const { return (word(index_of(token) / kWordBits) >> index_of(token) % kWordBits & 1) != 0; }

  // The bits of the 64 tokens from `index` * 64 on. Tokens beyond the mask's size are not in the set.
  uint64_t word(size_t index) const { return index < words_.size() ? words_[index] : 0; }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace samovar
