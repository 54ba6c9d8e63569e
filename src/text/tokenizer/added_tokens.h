// Added tokens, as Hugging Face calls them: tokens that are matched in the text as whole strings, before
// pre-tokenization. They are the control tokens (Hugging Face's special tokens) and any others that were added to the
// vocabulary after training (GGUF's user-defined tokens). Matching is leftmost-longest.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/vocabulary.h"

namespace samovar {

struct AddedToken {
  std::string name;  // the string to match; "content" in tokenizer.json
  TokenId id{};
  bool control = false;      // "special" in tokenizer.json
  bool single_word = false;  // does not match next to a word character, such as a letter or digit
  bool lstrip = false;       // the match also consumes the white space before it
  bool rstrip = false;       // the match also consumes the white space after it
};

class AddedTokens {
 public:
  struct Match {
    ByteRange range;
    TokenId id;
  };

  AddedTokens() = default;
  AddedTokens(const Vocabulary& vocabulary, std::vector<AddedToken> tokens);

  // Returns the first match at or after byte `from`. A control token matches only if `allow_control` is set and it
  // overlaps no byte that came from a chat message.
  std::optional<Match> find(const MarkedText& text, size_t from, bool allow_control) const;

  const std::vector<AddedToken>& tokens() const { return tokens_; }

 private:
  const AddedToken* longest_at(const MarkedText& text, size_t at) const;

  std::vector<AddedToken> tokens_;  // sorted by name
  std::bitset<256> first_bytes_;    // the bytes with which some name starts, to skip other positions quickly
};

}  // namespace samovar
