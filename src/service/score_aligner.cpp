#include "service/score_aligner.h"

namespace samovar {

void ScoreAligner::add(ScoredToken token, std::string_view bytes) {
  const size_t begin = matched_ + unmatched_.size();
  unmatched_ += bytes;
  pending_.push_back({std::move(token), begin, begin + bytes.size()});
}

std::vector<ScoredToken> ScoreAligner::take(std::string_view piece) {
  // The reader emits a piece as early as it can, so the piece is the last occurrence of its text. A piece in which
  // invalid UTF-8 was replaced is not found, and then takes all unmatched bytes.
  const size_t found = unmatched_.rfind(piece);
  const size_t begin = found == std::string::npos ? 0 : found;
  const size_t end = found == std::string::npos ? unmatched_.size() : found + piece.size();
  std::vector<ScoredToken> tokens = take_between(matched_ + begin, matched_ + end);
  unmatched_.erase(0, end);
  matched_ += end;
  return tokens;
}

std::vector<ScoredToken> ScoreAligner::take_between(size_t begin, size_t end) {
  std::vector<ScoredToken> tokens;
  for (; !pending_.empty() && pending_.front().begin < end; pending_.pop_front()) {
    Pending& next = pending_.front();
    if (next.end > begin || next.begin == begin) tokens.push_back(std::move(next.token));
  }
  return tokens;
}

}  // namespace samovar
