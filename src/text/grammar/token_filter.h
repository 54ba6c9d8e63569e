// Follows a reply through a grammar, and says which tokens may come next.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/recognizer.h"
#include "text/token_mask.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// A model's tokens of text, by their bytes, so that one refused byte rules out all tokens that begin that way.
//
// The many short tokens form a tree apart from the few long ones. Which of them fit then stays the same until a bounded
// string is nearly full, and need not be worked out again at each token.
class TokenTrie {
 public:
  class Part {
   public:
    Part(const Tokenizer& tokenizer, size_t fewest_bytes, size_t most_bytes);

    size_t longest() const { return longest_; }

    // The tokens that can be read from `state`.
    TokenMask allowed(Recognizer& recognizer, Recognizer::State state) const;

   private:
    // Nodes lie in the order of a walk from the root. Two tokens with the same bytes end in two nodes.
    struct Node {
      uint8_t byte;
      uint16_t depth;  // bytes before this one
      uint32_t end;    // of the nodes below it
      TokenId token;   // that ends here, or no_token_
    };

    TokenId no_token_;
    std::vector<Node> nodes_;
    size_t longest_ = 0;
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::array<Part, 2>& parts() const { return parts_; }

 private:
  const Tokenizer& tokenizer_;
  std::array<Part, 2> parts_;
};

// One thread at a time may use a filter, and any thread will do. Filters only read the grammar and trie that they
// share.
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

  // The memory that it holds, without the grammar and the trie. Any call that is not const may change it.
  size_t bytes() const;

 private:
  const TokenTrie& trie_;
  SpecialTokens special_;
  Recognizer recognizer_;
  Recognizer::State state_;
  std::map<std::pair<const TokenTrie::Part*, size_t>, TokenMask> masks_;  // by the state's likeness
  TokenMask allowed_;
};

}  // namespace samovar
