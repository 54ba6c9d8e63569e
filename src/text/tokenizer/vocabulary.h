// The vocabulary: maps between token ids and strings. A token has two strings. Its spelling is how the model's file
// writes it ("Ġtea", "▁tea", "<0x0A>"). Its piece is the bytes that it decodes to (" tea", "\n"). Both are stored in a
// few flat arrays, which keeps a large vocabulary small and quick to load.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace samovar {

constexpr size_t kMaxTokens = size_t{1} << 22;
constexpr std::string_view kMetaspace = "\u2581";  // "▁", which stands for a space in SentencePiece

enum class TokenKind : uint8_t {
  unused,   // fills a gap among the ids, and decodes to nothing
  normal,   // ordinary text
  added,    // text added after training (GGUF's user-defined); never spelled in the byte-level alphabet
  byte,     // one byte, for byte fallback, spelled like <0x0A>
  control,  // a special token, such as BOS or <|im_end|>
};

struct TokenEntry {
  std::string_view spelling;
  TokenKind kind = TokenKind::unused;
};

// How to turn a spelling into its piece; the job of the "decoder" in tokenizer.json.
struct DetokenizeRules {
  bool byte_level = false;                               // spellings use the byte-level alphabet
  std::string metaspace;                                 // decodes to a space, unless empty
  std::optional<std::string> continuing_subword_prefix;  // WordPiece's "##"; a token without it starts a word
};

// Convert between a byte token's spelling, such as "<0x0A>", and its byte. Any other spelling gives nullopt.
std::optional<uint8_t> parse_byte_token(std::string_view spelling);
std::string byte_token_spelling(uint8_t byte);

class Vocabulary {
 public:
  // `source` names the file in errors. An entry's index is its id.
  Vocabulary(std::string source, std::span<const TokenEntry> entries, const DetokenizeRules& rules);

  size_t size() const { return kinds_.size(); }
  TokenKind kind(TokenId id) const { return index_of(id) < size() ? kinds_[index_of(id)] : TokenKind::unused; }
  std::string_view spelling(TokenId id) const { return spellings_.at(index_of(id)); }
  std::string_view piece(TokenId id) const { return pieces_.at(index_of(id)); }
  size_t longest_spelling() const { return longest_spelling_; }

  // If two tokens have the same spelling, returns the lower id.
  std::optional<TokenId> find(std::string_view spelling) const;

  // Like find, but only for normal and added tokens. BPE, Unigram and WordPiece use this, so that text in a message can
  // never be encoded as a control token.
  std::optional<TokenId> find_text(std::string_view spelling) const;
  bool is_text(TokenId id) const { return kind(id) == TokenKind::normal || kind(id) == TokenKind::added; }

  // Converts `number` to an id. If it is out of range, throws an error that refers to it as `role`.
  TokenId checked_id(int64_t number, std::string_view role) const;

  // Throws an error that says the file is damaged. `what` continues a sentence that starts with the file's name.
  [[noreturn]] void damaged(std::string_view what) const;

 private:
  struct PackedStrings {
    std::string bytes;
    std::vector<uint32_t> bounds{0};  // [count + 1]; string i is bytes[bounds[i], bounds[i + 1])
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
