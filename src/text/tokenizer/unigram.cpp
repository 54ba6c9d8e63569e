#include "text/tokenizer/unigram.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kLongestUnigram = 512;  // bounds the work at each position of a text
constexpr double kUnknownPenalty = 10;   // how far below the rarest token SentencePiece scores an unknown character

}  // namespace

// The best cut of a word's first bytes, as its last token and the place where the cut before that ends.
struct Unigram::Path {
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

// Element i is for the first i bytes. Of two cuts with one score, that with the longer last token wins.
std::vector<Unigram::Path> Unigram::best_paths(const Vocabulary& vocabulary, std::string_view word) const {
  const auto after_character = [&](size_t at) { return at + first_character(word.substr(at)).size; };
  std::vector<Path> paths(word.size() + 1);
  paths.front().score = 0;
  for (size_t begin = 0; begin < word.size(); begin = after_character(begin)) {
    const auto offer = [&](size_t end, TokenId id, double score) {
      score += paths[begin].score;
      if (score > paths[end].score) paths[end] = {score, static_cast<uint32_t>(begin), id};
    };
    const size_t reach = std::min(begin + longest_starting_with_[static_cast<unsigned char>(word[begin])], word.size());
    size_t end = begin;
    do {
      const bool is_one_character = end == begin;
      end = after_character(end);
      const auto id = vocabulary.find_text(word.substr(begin, end - begin));
      if (id && index_of(*id) < scores_.size()) {
        offer(end, *id, scores_[index_of(*id)]);
      } else if (is_one_character) {
        offer(end, options_.unknown, unknown_score_);
      }
    } while (end < reach);
  }
  return paths;
}

std::vector<TokenId> Unigram::tokens_for_unknown(const Vocabulary& vocabulary, std::string_view run) const {
  if (!options_.byte_fallback) return {options_.unknown};
  std::vector<TokenId> tokens;
  for (const unsigned char byte : run) {
    const auto id = vocabulary.find(byte_spelling(byte));
    if (!id) return {options_.unknown};
    tokens.push_back(*id);
  }
  return tokens;
}

void Unigram::encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const {
  const std::vector<Path> paths = best_paths(vocabulary, word);
  const auto earlier_count = std::ssize(tokens);
  // The links lead from the word's end to its start, so the tokens come last first.
  for (size_t end = word.size(); end > 0;) {
    size_t begin = paths[end].last_begin;
    if (paths[end].last == options_.unknown) {
      while (begin > 0 && paths[begin].last == options_.unknown) begin = paths[begin].last_begin;
      const std::vector<TokenId> run = tokens_for_unknown(vocabulary, word.substr(begin, end - begin));
      tokens.insert(tokens.end(), run.rbegin(), run.rend());
    } else {
      tokens.push_back(paths[end].last);
    }
    end = begin;
  }
  std::reverse(tokens.begin() + earlier_count, tokens.end());
}

}  // namespace samovar
