#include "text/tokenizer/unigram.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kLongestUnigram = 512;  // in bytes; bounds the work at each position of a text
constexpr double kUnknownPenalty = 10;   // how far below the rarest token SentencePiece scores an unknown character

}  // namespace

// The best segmentation of a prefix of the word: its total score, its last token, and a back pointer to the byte at
// which that token begins.
struct Unigram::ViterbiNode {
  double score = -std::numeric_limits<double>::infinity();
  uint32_t last_begin = 0;
  TokenId last{};
};

Unigram::Unigram(const Vocabulary& vocabulary, std::vector<double> scores, UnigramOptions options)
    : scores_(std::move(scores)), options_(options) {
  double lowest = 0;
  for (size_t index = 0; index < scores_.size(); ++index) {
    const auto id = id_at<TokenId>(index);
    const std::string_view spelling = vocabulary.spelling(id);
    if (!vocabulary.is_text(id) || spelling.empty()) continue;
    // Within a float's range, no sum over a text overflows a double.
    if (std::isnan(scores_[index]) || std::abs(scores_[index]) > std::numeric_limits<float>::max()) {
      vocabulary.damaged(fmt::format("gives token {} the score {}", index, scores_[index]));
    }
    if (spelling.size() > kLongestUnigram) {
      vocabulary.damaged(fmt::format("spells token {} with more than {} bytes", index, kLongestUnigram));
    }
    if (vocabulary.kind(id) == TokenKind::normal) lowest = std::min(lowest, scores_[index]);
    size_t& longest = longest_starting_with_[static_cast<unsigned char>(spelling.front())];
    longest = std::max(longest, spelling.size());
  }
  unknown_score_ = lowest - kUnknownPenalty;
}

// The forward pass of the Viterbi algorithm. Returns [word.size() + 1] nodes; node i is for the first i bytes. Of two
// segmentations with equal scores, the one with the longer last token wins.
std::vector<Unigram::ViterbiNode> Unigram::viterbi(const Vocabulary& vocabulary, std::string_view word) const {
  const auto after_character = [&](size_t at) { return at + first_character(word.substr(at)).size; };
  std::vector<ViterbiNode> best(word.size() + 1);
  best.front().score = 0;
  for (size_t begin = 0; begin < word.size(); begin = after_character(begin)) {
    const auto relax = [&](size_t end, TokenId id, double score) {
      score += best[begin].score;
      if (score > best[end].score) best[end] = {score, static_cast<uint32_t>(begin), id};
    };
    const size_t limit = std::min(begin + longest_starting_with_[static_cast<unsigned char>(word[begin])], word.size());
    size_t end = begin;
    do {
      const bool is_one_character = end == begin;
      end = after_character(end);
      const auto id = vocabulary.find_text(word.substr(begin, end - begin));
      if (id && index_of(*id) < scores_.size()) {
        relax(end, *id, scores_[index_of(*id)]);
      } else if (is_one_character) {
        relax(end, options_.unknown, unknown_score_);
      }
    } while (end < limit);
  }
  return best;
}

std::vector<TokenId> Unigram::tokens_for_unknown(const Vocabulary& vocabulary, std::string_view run) const {
  if (!options_.byte_fallback) return {options_.unknown};
  std::vector<TokenId> tokens;
  for (const unsigned char byte : run) {
    const auto id = vocabulary.find(byte_token_spelling(byte));
    if (!id) return {options_.unknown};
    tokens.push_back(*id);
  }
  return tokens;
}

void Unigram::encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const {
  const std::vector<ViterbiNode> best = viterbi(vocabulary, word);
  const auto earlier_count = std::ssize(tokens);
  // Follow the back pointers from the word's end. That yields the tokens in reverse order.
  for (size_t end = word.size(); end > 0;) {
    size_t begin = best[end].last_begin;
    if (best[end].last == options_.unknown) {
      while (begin > 0 && best[begin].last == options_.unknown) begin = best[begin].last_begin;
      const std::vector<TokenId> run = tokens_for_unknown(vocabulary, word.substr(begin, end - begin));
      tokens.insert(tokens.end(), run.rbegin(), run.rend());
    } else {
      tokens.push_back(best[end].last);
    }
    end = begin;
  }
  std::reverse(tokens.begin() + earlier_count, tokens.end());
}

}  // namespace samovar
