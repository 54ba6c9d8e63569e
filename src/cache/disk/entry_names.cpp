#include "cache/disk/entry_names.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace samovar::disk {
namespace {

// A name is an id, and then, masked: zeros, the group, the number of tokens, and a hint of four bits for each token.
constexpr size_t kIdDigits = 32;
constexpr size_t kZeros = 4;
constexpr size_t kFirstHint = kZeros + 2;
constexpr size_t kSummaryBytes = kFirstHint + kPageTokens / 2;

// A name has the earlier of two hints in the lower half of their byte.
uint8_t with_halves_swapped(uint8_t pair) { return std::rotl(pair, 4); }

std::string summary_start(Group group) { return std::string(kZeros, '\0') + static_cast<char>(group); }

}  // namespace

size_t Sibling::max_common_length(const Sibling& other) const {
  const auto [ours, theirs] = std::ranges::mismatch(hints, other.hints);
  size_t common = 2 * (ours - hints.begin());
  if (ours != hints.end() && *ours >> 4 == *theirs >> 4) ++common;
  return std::min<size_t>({common, token_count, other.token_count});
}

SiblingNames::SiblingNames(const Secret& secret, const Digest& before)
    : secret_(secret.derived(view_of(before))), mask_(secret_.derived("mask")) {}

Sibling SiblingNames::sibling_for(const EntryKey& key) const {
  Sibling sibling{.token_count = static_cast<uint8_t>(key.text.size())};
  uint32_t hash = 0;
  for (size_t i = 0; i < key.text.size(); ++i) {
    uint32_t picture = 0;
    std::memcpy(&picture, key.text.view().digest_at(i).data(), sizeof picture);
    hash = (hash + static_cast<uint32_t>(key.text.tokens[i]) + picture + 1) * 0x9E3779B1U;
    sibling.hints[i / 2] |= hash >> 28 << (i % 2 == 0 ? 4 : 0);
  }
  const Digest id = secret_.digest(std::string(1, static_cast<char>(key.group)).append(bytes_of(key.text)));
  std::copy_n(id.begin(), sibling.id.size(), sibling.id.begin());
  return sibling;
}

std::string SiblingNames::name_of(const Sibling& sibling, Group group) const {
  std::string summary = summary_start(group) + static_cast<char>(sibling.token_count);
  for (const uint8_t pair : sibling.hints) summary += static_cast<char>(with_halves_swapped(pair));
  const std::string id = hexadecimal({sibling.id.data(), sibling.id.size()});
  return id + hexadecimal(mask_.masked(std::move(summary), id));
}

std::optional<Sibling> SiblingNames::sibling_named(std::string_view name, Group group) const {
  if (name.size() != kIdDigits + 2 * kSummaryBytes) return std::nullopt;
  const std::optional<std::string> bytes = from_hexadecimal(name);
  if (!bytes) return std::nullopt;
  const std::string summary = mask_.masked(bytes->substr(kIdDigits / 2), std::string(name.substr(0, kIdDigits)));
  Sibling sibling{.token_count = static_cast<uint8_t>(summary[kZeros + 1])};
  if (!summary.starts_with(summary_start(group)) || sibling.token_count == 0 || sibling.token_count > kPageTokens)
    return std::nullopt;
  std::transform(summary.begin() + kFirstHint, summary.end(), sibling.hints.begin(), with_halves_swapped);
  std::copy_n(bytes->begin(), sibling.id.size(), sibling.id.begin());
  return sibling;
}

}  // namespace samovar::disk
