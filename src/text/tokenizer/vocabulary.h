// A tokenizer's tokens: how the file spells each, and the bytes that it stands for. Everything lies in a few flat
// arrays, which makes a large vocabulary small and quick to load.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace samovar {

constexpr size_t kMostTokens = size_t{1} << 22;
constexpr std::string_view kSpaceMark = "\u2581";  // how SentencePiece writes a space

enum class TokenKind : uint8_t {
  unused,   // fills a gap among the ids, and stands for nothing
  normal,   // text
  added,    // text that is never spelled in the byte alphabet
  byte,     // one byte, spelled <0x0A>
  control,  // a signal to or from the model
};

struct TokenEntry {
  std::string_view spelling;
  TokenKind kind = TokenKind::unused;
};

// How a vocabulary spells text.
struct Orthography {
  bool byte_alphabet = false;
  std::string space_mark;                        // stands for a space, unless empty
  std::optional<std::string> continuation_mark;  // if set, a token that does not start with it starts a word
};

// From "<0x0A>" and its like to the byte that they name, and back.
std::optional<uint8_t> spelled_byte(std::string_view spelling);
std::string byte_spelling(uint8_t byte);

class Vocabulary {
 public:
  // `source` names the file in errors. An entry's index is its id.
  Vocabulary(std::string source, std::span<const TokenEntry> entries, const Orthography& orthography);

  size_t size() const { return kinds_.size(); }
  TokenKind kind(TokenId id) const { return index_of(id) < size() ? kinds_[index_of(id)] : TokenKind::unused; }
  std::string_view spelling(TokenId id) const { return spellings_.at(index_of(id)); }
  std::string_view piece(TokenId id) const { return pieces_.at(index_of(id)); }
  size_t longest_spelling() const { return longest_spelling_; }

  // Of two tokens with one spelling, the first.
  std::optional<TokenId> find(std::string_view spelling) const;

  // Only tokens of text, so that no spelling in a message can add up to a control token.
  std::optional<TokenId> find_text(std::string_view spelling) const;
  bool is_text(TokenId id) const { return kind(id) == TokenKind::normal || kind(id) == TokenKind::added; }

  // `number` as an id, or an error that calls it `role`.
  TokenId checked_id(int64_t number, std::string_view role) const;

  [[noreturn]] void damaged(std::string_view what) const;

 private:
  struct PackedStrings {
    std::string bytes;
    std::vector<uint32_t> bounds{0};  // string i lies between bounds i and i + 1
    std::string_view at(size_t index) const;
  };

  size_t slot_of(std::string_view wanted) const;

  std::string source_;
  std::vector<TokenKind> kinds_;
  PackedStrings spellings_;
  PackedStrings pieces_;
  std::vector<TokenId> slots_;  // a hash table of spellings, with linear probing; its size is a power of two
  size_t longest_spelling_ = 0;
};

}  // namespace samovar
