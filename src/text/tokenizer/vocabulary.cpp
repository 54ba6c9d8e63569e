#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "text/tokenizer/byte_level.h"

namespace samovar {
namespace {

constexpr TokenId kFreeSlot{-1};

void append_with_spaces(std::string& piece, std::string_view spelling, std::string_view metaspace) {
  while (!metaspace.empty()) {
    const size_t at = spelling.find(metaspace);
    if (at == std::string_view::npos) break;
    piece.append(spelling.substr(0, at)) += ' ';
    spelling.remove_prefix(at + metaspace.size());
  }
  piece += spelling;
}

void append_piece(std::string& piece, TokenEntry entry, const DetokenizeRules& rules) {
  const bool normal = entry.kind == TokenKind::normal;
  if (entry.kind == TokenKind::control) {
    piece += entry.spelling;
  } else if (entry.kind == TokenKind::byte) {
    piece += static_cast<char>(parse_byte_token(entry.spelling).value());
  } else if (normal && rules.byte_level) {
    append_from_byte_level(piece, entry.spelling);
  } else if (normal && rules.continuing_subword_prefix) {
    const bool continues = entry.spelling.starts_with(*rules.continuing_subword_prefix);
    if (!continues) piece += ' ';
    piece += entry.spelling.substr(continues ? rules.continuing_subword_prefix->size() : 0);
  } else if (entry.kind != TokenKind::unused) {
    append_with_spaces(piece, entry.spelling, rules.metaspace);
  }
}

}  // namespace

std::optional<uint8_t> parse_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return byte;
}

std::string byte_token_spelling(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

Vocabulary::Vocabulary(std::string source, std::span<const TokenEntry> entries, const DetokenizeRules& rules)
    : source_(std::move(source)), slots_(std::bit_ceil(2 * entries.size() + 1), kFreeSlot) {
  if (entries.empty()) damaged("has no tokens");
  size_t total = 0;
  for (const TokenEntry& entry : entries) total += entry.spelling.size();
  spellings_.bytes.reserve(total);
  pieces_.bytes.reserve(total);

  for (const TokenEntry& entry : entries) {
    const auto id = id_at<TokenId>(size());
    if (entry.kind == TokenKind::byte && !parse_byte_token(entry.spelling)) {
      damaged(fmt::format("calls token {} a byte, but does not spell it like <0x0A>", index_of(id)));
    }
    kinds_.push_back(entry.kind);
    spellings_.bytes += entry.spelling;
    spellings_.bounds.push_back(spellings_.bytes.size());
    append_piece(pieces_.bytes, entry, rules);
    pieces_.bounds.push_back(pieces_.bytes.size());
    longest_spelling_ = std::max(longest_spelling_, entry.spelling.size());
    if (entry.spelling.empty()) continue;
    if (TokenId& slot = slots_[slot_of(entry.spelling)]; slot == kFreeSlot) slot = id;
  }
}

std::string_view Vocabulary::PackedStrings::at(size_t index) const {
  if (index >= bounds.size() - 1) return {};
  return {bytes.data() + bounds[index], bounds[index + 1] - bounds[index]};
}

size_t Vocabulary::slot_of(std::string_view wanted) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(wanted) & mask;
  while (slots_[slot] != kFreeSlot && spelling(slots_[slot]) != wanted) slot = (slot + 1) & mask;
  return slot;
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const TokenId id = slots_[slot_of(spelling)];
  return id != kFreeSlot ? std::optional(id) : std::nullopt;
}

std::optional<TokenId> Vocabulary::find_text(std::string_view spelling) const {
  const TokenId id = slots_[slot_of(spelling)];
  return is_text(id) ? std::optional(id) : std::nullopt;
}

TokenId Vocabulary::checked_id(int64_t number, std::string_view role) const {
  if (static_cast<uint64_t>(number) >= size()) {
    damaged(fmt::format("gives {} the id {}, but has {} tokens", role, number, size()));
  }
  return id_at<TokenId>(number);
}

void Vocabulary::damaged(std::string_view what) const {
  fail("{} {}. Its tokenizer is damaged; download it again.", source_, what);
}

}  // namespace samovar
