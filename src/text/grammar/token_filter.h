// Follows a reply through a grammar, and says which tokens may come next.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/recognizer.h"
#include "text/token_mask.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// A model's tokens of text, by their bytes, so that one refused byte rules out all tokens that begin that way.
class TokenTrie {
 public:
  explicit TokenTrie(const Tokenizer& tokenizer);

  // Adds the tokens that can be read from `state`.
  void add_allowed(Recognizer& recognizer, Recognizer::State state, TokenMask& mask) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  // Nodes lie in the order of a walk from the root. Two tokens with the same bytes end in two nodes.
  struct Node {
    uint8_t byte;
    uint16_t depth;  // bytes before this one
    uint32_t end;    // of the nodes below it
    TokenId token;   // that ends here, or one beyond the vocabulary
  };

  const Tokenizer& tokenizer_;
  std::vector<Node> nodes_;
  size_t longest_ = 0;
};

class TokenFilter {
 public:
  struct SpecialTokens {
    std::vector<TokenId> ends;     // allowed once the grammar is complete
    std::vector<TokenId> markers;  // control tokens that count as their names. No other one is ever allowed.
  };

  // The trie must outlive the filter.
  TokenFilter(std::shared_ptr<const Grammar> grammar, const TokenTrie& trie, SpecialTokens special);

  // Whether the grammar allows these bytes next. If it does, they have been read.
  bool accept(std::string_view bytes);

  // Lasts until the next call.
  const TokenMask& allowed();

  // Whether the text is complete, and no byte can follow.
  bool is_finished();

 private:
  const TokenTrie& trie_;
  SpecialTokens special_;
  Recognizer recognizer_;
  Recognizer::State state_;
  std::map<Recognizer::State, TokenMask> masks_;
};

}  // namespace samovar
