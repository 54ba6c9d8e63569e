// Media keys as the caches see them (see plan/media_span.h). A key has 30 bits of a hash, and two pictures may share
// one by chance. So the first few keys of a span count only together: a match that ends among them is cut back.
#pragma once

#include <span>

#include "plan/media_span.h"

namespace samovar {

constexpr size_t kIdentifyingKeys = 5;
constexpr uint32_t kMediaKeyBit = 1U << 31;
constexpr uint32_t kUnconfirmedKeyBit = 1U << 30;

// No key is -1, with which the disk cache pads a page's tokens.
constexpr TokenId media_key(uint32_t word, bool may_end_match) {
  const uint32_t key = word % (kUnconfirmedKeyBit - 1) | kMediaKeyBit | (may_end_match ? 0 : kUnconfirmedKeyBit);
  return static_cast<TokenId>(static_cast<int32_t>(key));
}

// How much of a match may be reused, given that the first `matched` of the tokens are equal to cached ones.
inline size_t confirmed_length(std::span<const TokenId> tokens, size_t matched) {
  const auto is_unconfirmed = [](TokenId token) {
    return is_media_key(token) && (static_cast<uint32_t>(token) & kUnconfirmedKeyBit) != 0;
  };
  while (matched > 0 && is_unconfirmed(tokens[matched - 1])) --matched;
  return matched;
}

}  // namespace samovar
