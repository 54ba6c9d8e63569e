#include "cache/disk/entry_names.h"

namespace samovar::disk {
namespace {

// A name is an id, and then, masked: zeros, the group, the number of tokens, and a hint of four bits for each token.
constexpr size_t kIdDigits = 32;
constexpr size_t kZeros = 4;
constexpr size_t kFirstHint = kZeros + 2;
constexpr size_t kSummaryBytes = kFirstHint + kPageTokens / 2;

std::string summary_of(const EntryKey& key) {
  std::string summary(kSummaryBytes, '\0');
  summary[kZeros] = static_cast<char>(key.group);
  summary[kZeros + 1] = static_cast<char>(key.tokens.size());
  uint32_t hash = 0;
  for (size_t i = 0; i < key.tokens.size(); ++i) {
    hash = (hash + static_cast<uint32_t>(key.tokens[i]) + 1) * 0x9E3779B1U;
    char& pair = summary[kFirstHint + i / 2];
    pair = static_cast<char>(pair | hash >> 28 << 4 * (i % 2));
  }
  return summary;
}

unsigned hint_in(const std::string& summary, size_t index) {
  return static_cast<unsigned char>(summary[kFirstHint + index / 2]) >> 4 * (index % 2) & 0xFU;
}

}  // namespace

SiblingNames::SiblingNames(const Secret& secret, const Digest& before) : secret_(secret.derived(view_of(before))) {}

std::string SiblingNames::name_of(const EntryKey& key) const {
  const std::string id = secret_.name_for(std::string(1, static_cast<char>(key.group)).append(bytes_of(key.tokens)));
  return id + hexadecimal(secret_.derived("mask").masked(summary_of(key), id));
}

std::optional<SiblingNames::Guess> SiblingNames::compare(std::string_view name, const EntryKey& key) const {
  if (name.size() != kIdDigits + 2 * kSummaryBytes) return std::nullopt;
  const std::optional<std::string> masked = from_hexadecimal(name.substr(kIdDigits));
  if (!masked) return std::nullopt;
  const std::string theirs = secret_.derived("mask").masked(*masked, std::string(name.substr(0, kIdDigits)));
  const std::string ours = summary_of(key);
  const size_t count = static_cast<unsigned char>(theirs[kZeros + 1]);
  if (theirs.compare(0, kZeros + 1, ours, 0, kZeros + 1) != 0 || count == 0 || count > kPageTokens) return std::nullopt;
  size_t common = 0;
  while (common < std::min(count, key.tokens.size()) && hint_in(theirs, common) == hint_in(ours, common)) ++common;
  return Guess{count, common};
}

}  // namespace samovar::disk
