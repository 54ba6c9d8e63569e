#include "engine/drafts/prompt_lookup.h"

#include <algorithm>

namespace samovar {
namespace {

struct MatchClass {
  size_t shortest;
  double usual_chance;
};

constexpr std::array<MatchClass, 8> kMatchClasses{
    {{1, 0.1}, {2, 0.25}, {3, 0.35}, {4, 0.5}, {6, 0.6}, {10, 0.75}, {16, 0.85}, {32, 0.95}}};
constexpr double kFirstTries = 4;  // that the usual chance counts for
constexpr double kFading = 0.98;   // of a record, at each try

size_t class_of_match(size_t length) {
  return std::ranges::upper_bound(kMatchClasses, length, {}, &MatchClass::shortest) - kMatchClasses.begin() - 1;
}

}  // namespace

PromptLookup::PromptLookup() {
  std::ranges::transform(kMatchClasses, records_.begin(), [](const MatchClass& match) {
    return Record{kFirstTries * match.usual_chance, kFirstTries};
  });
}

void PromptLookup::follow(std::span<const TokenId> text) {
  const bool had_guess = match_length_ > 0 && text.size() == text_size_ + 1;  // a context shift moves the text
  text_size_ = text.size();
  if (!had_guess) return search(text);
  const bool hit = text[guess_] == text.back();
  Record& record = records_[class_of_match(match_length_)];
  record = {kFading * record.hits + (hit ? 1 : 0), kFading * record.tries + 1};
  if (!hit) return search(text);
  ++guess_;
  ++match_length_;
}

// The longest match, and of those the latest. A scan takes less than a microsecond for a thousand tokens.
void PromptLookup::search(std::span<const TokenId> text) {
  match_length_ = 0;
  const size_t enough = kMatchClasses.back().shortest;
  for (size_t guess = text.size() - 1; guess > match_length_ && match_length_ < enough; --guess) {
    size_t length = 0;
    while (length < std::min(guess, enough) && text[guess - 1 - length] == text[text.size() - 1 - length]) ++length;
    if (length > match_length_) guess_ = guess, match_length_ = length;
  }
}

std::vector<TokenId> PromptLookup::draft(std::span<const TokenId> text, const DraftLimits& limits) const {
  std::vector<TokenId> tokens;
  for (double chance = 1; match_length_ > 0 && tokens.size() < limits.tokens;) {
    const Record& record = records_[class_of_match(match_length_ + tokens.size())];
    chance *= record.hits / record.tries;
    if (chance < limits.least_chance) break;
    const size_t place = guess_ + tokens.size();  // a text that repeats itself closely runs into its own draft
    const TokenId next = place < text.size() ? text[place] : tokens[place - text.size()];
    tokens.push_back(next);
  }
  return tokens;
}

}  // namespace samovar
