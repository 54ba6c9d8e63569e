// Finds the tokens that make up a reply's answer, as opposed to its reasoning, its tool calls and their markers.
// Clients expect logprobs for the answer's text only.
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

  // Returns the tokens of a piece that the ReplyReader has just produced, and discards the tokens before it. A token
  // that extends into the next piece is returned only once.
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
  size_t matched_ = 0;     // how many bytes precede those
};

}  // namespace samovar
