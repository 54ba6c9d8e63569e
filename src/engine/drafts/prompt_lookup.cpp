#include "engine/drafts/prompt_lookup.h"

#include <algorithm>
#include <array>

namespace samovar {
namespace {

// Matches of similar length share one estimate of how often their prediction is right.
struct MatchClass {
  size_t min_length;
  double prior_hit_rate;
};

constexpr std::array<MatchClass, 8> kMatchClasses{
    {{1, 0.1}, {2, 0.25}, {3, 0.35}, {4, 0.5}, {6, 0.6}, {10, 0.75}, {16, 0.85}, {32, 0.95}}};
constexpr double kPriorTries = 4;       // the prior weighs as much as this many observed predictions
constexpr double kHitRateDecay = 0.98;  // each new observation scales the weight of the earlier ones by this

size_t class_of_match(size_t length) {
  return std::ranges::upper_bound(kMatchClasses, length, {}, &MatchClass::min_length) - kMatchClasses.begin() - 1;
}

class LookupSession final : public DraftSession {
 public:
  LookupSession() {
    std::ranges::transform(kMatchClasses, hit_rates_.begin(), [](const MatchClass& match) {
      return HitRate{kPriorTries * match.prior_hit_rate, kPriorTries};
    });
  }

  void observe(std::span<const TokenId> tokens) override {
    // After a context shift the tokens have moved, and the old match means nothing.
    const bool had_prediction = match_length_ > 0 && tokens.size() == observed_size_ + 1;
    observed_size_ = tokens.size();
    if (!had_prediction) return search(tokens);
    const bool hit = tokens[match_end_] == tokens.back();
    HitRate& rate = hit_rates_[class_of_match(match_length_)];
    rate = {kHitRateDecay * rate.hits + (hit ? 1 : 0), kHitRateDecay * rate.tries + 1};
    if (!hit) return search(tokens);
    ++match_end_;
    ++match_length_;
  }

  // How often a match predicts the right token, once it has grown by `drafted` tokens.
  double hit_rate(size_t drafted = 0) const {
    if (match_length_ == 0) return 0;
    const HitRate& rate = hit_rates_[class_of_match(match_length_ + drafted)];
    return rate.hits / rate.tries;
  }

  std::vector<TokenId> draft(std::span<const TokenId> tokens, size_t max_tokens, double min_acceptance) const {
    std::vector<TokenId> drafted;
    for (double acceptance = 1; match_length_ > 0 && drafted.size() < max_tokens;) {
      acceptance *= hit_rate(drafted.size());
      if (acceptance < min_acceptance) break;
      // With a short period of repetition, the source runs past the sequence's end and into the draft itself.
      const size_t source = match_end_ + drafted.size();
      const TokenId next = source < tokens.size() ? tokens[source] : drafted[source - tokens.size()];
      if (is_media_token(next)) break;
      drafted.push_back(next);
    }
    return drafted;
  }

 private:
  struct HitRate {
    double hits;
    double tries;
  };

  // Finds the longest earlier occurrence of the last tokens, and among equals the latest. It needs no index, since a
  // scan takes less than a microsecond for a thousand tokens.
  void search(std::span<const TokenId> tokens) {
    match_length_ = 0;
    const size_t enough = kMatchClasses.back().min_length;
    const size_t last = tokens.size() - 1;
    for (size_t end = last; end > match_length_ && match_length_ < enough; --end) {
      size_t length = 0;
      while (length < std::min(end, enough) && tokens[end - 1 - length] == tokens[last - length]) ++length;
      if (length > match_length_) {
        match_end_ = end;
        match_length_ = length;
      }
    }
  }

  std::array<HitRate, kMatchClasses.size()> hit_rates_;
  size_t observed_size_ = 0;  // the sequence's length at the last observe()
  size_t match_end_ = 0;      // the index of the token after the match, which is the predicted next token
  size_t match_length_ = 0;   // 0 if there is no match
};

}  // namespace

std::unique_ptr<DraftSession> PromptLookup::start_session(CacheOwner /*owner*/, size_t /*prompt_tokens*/) {
  return std::make_unique<LookupSession>();
}

void PromptLookup::draft(const DraftBatch& batch) {
  for (DraftRequest& request : batch.requests) {
    const auto& session = dynamic_cast<const LookupSession&>(*request.session);
    if (session.hit_rate() < min_hit_rate_) continue;
    request.draft = session.draft(request.tokens, request.max_tokens, batch.min_acceptance);
  }
}

}  // namespace samovar
