// Tokens that are found in the text by name, before it is split into words: control tokens, and whatever else was
// added to a vocabulary after training. The leftmost name wins, and of those the longest.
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
  std::string name;
  TokenId id{};
  bool control = false;
  bool single_word = false;  // is not found next to a letter or digit
  bool strip_left = false;   // takes the white space before it along
  bool strip_right = false;
};

class AddedTokens {
 public:
  struct Match {
    ByteRange range;
    TokenId id;
  };

  AddedTokens() = default;
  AddedTokens(const Vocabulary& vocabulary, std::vector<AddedToken> tokens);

  // The first match from `from` on. A control token needs `allow_control`, and may touch no byte of a message.
  std::optional<Match> find(const MarkedText& text, size_t from, bool allow_control) const;

  const std::vector<AddedToken>& tokens() const { return tokens_; }

 private:
  const AddedToken* longest_at(const MarkedText& text, size_t at) const;

  std::vector<AddedToken> tokens_;  // sorted by name
  std::bitset<256> first_bytes_;
};

}  // namespace samovar
