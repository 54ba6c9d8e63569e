// Finds the tokens that make up a reply's text, as against its reasoning, its calls and their markers. Clients line up
// log probabilities with the text alone.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "service/reply.h"

namespace samovar {

class ScoreAligner {
 public:
  void add(ScoredToken token, std::string_view bytes);

  // Returns the tokens that spell a piece which has just been read, and forgets those before it. A token that reaches
  // into the next piece is returned only once.
  std::vector<ScoredToken> take(std::string_view piece);

  std::vector<ScoredToken> take_rest() { return take_between(0, SIZE_MAX); }

 private:
  struct Pending {
    ScoredToken token;
    size_t begin;  // counted from the reply's first byte
    size_t end;
  };

  std::vector<ScoredToken> take_between(size_t begin, size_t end);

  std::deque<Pending> pending_;
  std::string unmatched_;  // the bytes after the last piece
  size_t matched_ = 0;     // how many came before them
};

}  // namespace samovar
