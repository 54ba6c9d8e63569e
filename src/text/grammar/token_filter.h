// Constrained decoding: tracks a reply's state in a grammar, and computes the token mask for the next step. The mask
// comes from walking a trie of the vocabulary with the recognizer, and is cached by state. This does the job of
// llama.cpp's grammar sampler, or of the matcher in XGrammar or llguidance.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/earley_recognizer.h"
#include "text/token_mask.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// A trie of the vocabulary's text tokens, by their bytes, so that one rejected byte rules out all tokens with that
// prefix.
//
// The many short tokens and the few long ones are in separate subtries. The short tokens' mask then stays the same
// until a string with a length limit is nearly full, and need not be computed again at each token.
class TokenTrie {
 public:
  class Subtrie {
   public:
    Subtrie(const Tokenizer& tokenizer, size_t min_bytes, size_t max_bytes);

    size_t longest() const { return longest_; }  // the longest token, in bytes

    // The tokens whose bytes the recognizer accepts from `state`.
    TokenMask allowed(EarleyRecognizer& recognizer, EarleyRecognizer::State state) const;

   private:
    // Nodes are stored in depth-first pre-order. Two tokens with the same bytes end in two different nodes.
    struct Node {
      uint8_t byte;
      uint16_t depth;  // the number of bytes before this one
      uint32_t end;    // the index just past this node's subtree
      TokenId token;   // the token that ends here, or no_token_
    };

    TokenId no_token_;
    std::vector<Node> nodes_;
    size_t longest_ = 0;
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::array<Subtrie, 2>& subtries() const { return subtries_; }

 private:
  const Tokenizer& tokenizer_;
  std::array<Subtrie, 2> subtries_;
};

// A filter is not thread-safe, but may move between threads. Filters only read the grammar and the trie, so they can
// share them.
class TokenFilter {
 public:
  struct SpecialTokens {
    std::vector<TokenId> ends;     // allowed once the grammar is complete
    std::vector<TokenId> markers;  // control tokens that match as their text; no others are ever allowed
  };

  // The trie must outlive the filter.
  TokenFilter(std::shared_ptr<const Grammar> grammar, const TokenTrie& trie, SpecialTokens special);

  // Advances past `bytes` if the grammar allows them next. Otherwise returns false, and stays in the same state.
  bool accept(std::string_view bytes);

  // The mask of the tokens that may come next. It is valid until the next call.
  const TokenMask& allowed();

  // Whether the text is complete, and no byte can follow.
  bool is_finished();

  // The memory held, without the grammar and the trie. Any non-const call may change it.
  size_t bytes() const;

 private:
  const TokenTrie& trie_;
  SpecialTokens special_;
  EarleyRecognizer recognizer_;
  EarleyRecognizer::State state_;
  // The mask cache, keyed by subtrie and the state's equivalence class.
  std::map<std::pair<const TokenTrie::Subtrie*, size_t>, TokenMask> masks_;
  TokenMask allowed_;
};

}  // namespace samovar
