// Turns a drafter's logits into draft tokens, and estimates how likely each is to be accepted.
//
// It works on a copy of the request's sampler, which has the request's settings and the very random numbers that the
// target model's tokens will be drawn with. That leaves two candidates: the drafter's likeliest token, and the one that
// its own draw gives (coupled sampling). The second is always right if both models have the same logits. But a draw
// orders tokens by probability, so with a rough drafter it is right less often than the first. The calibration learns
// which to trust. The request's own sampler is only read, so the reply does not change.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafts/drafter.h"
#include "engine/sampling/sampler.h"

namespace samovar {

// How often one drafter's candidates have been right. All its requests share this.
class DraftCalibration {
 public:
  enum class Kind {
    greedy,            // the likeliest token, for a greedy pick
    likeliest_drawn,   // the likeliest token, which the drafter's draw gives too
    likeliest_passed,  // the likeliest token, where that draw gives another
    drawn,             // that other token
  };
  struct Candidate {
    TokenId token;
    Kind kind;
    double probability;  // the drafter's
  };

  double acceptance(const Candidate& candidate) const;
  void record(const Candidate& candidate, bool is_right);

  // Of the candidates that were chosen, whatever their kind.
  double mean_acceptance() const { return mean_acceptance_; }
  void record_choice(bool is_right);

 private:
  // For the candidates of one kind and of similar probability.
  struct Tally {
    double surplus = 0;  // how many more were right than their priors said
    double tries = 0;
  };

  static constexpr size_t kKinds = 4;
  static constexpr size_t kBins = 4;
  static size_t bin_of(const Candidate& candidate);

  std::array<Tally, kKinds * kBins> tallies_;
  double mean_acceptance_ = 0.7;
};

// Makes one request's drafts.
class DraftSampler {
 public:
  // `vocabulary_size` is the target model's.
  DraftSampler(DraftCalibration& calibration, size_t vocabulary_size)
      : calibration_(calibration), vocabulary_size_(vocabulary_size) {}

  // Starts a draft. The calls below add to `request.draft`, so the request must outlive them.
  void begin(DraftRequest& request);

  // Whether the draft may get another token, and what that is expected to add to DraftBudget::pays_for_pass()'s gain.
  bool may_go_on(double min_acceptance) const;
  double expected_gain(double min_acceptance) const;

  // Adds the token that follows from these logits, unless the whole draft would then be accepted with a probability
  // below `min_acceptance`. Returns whether it has. The row may lack the vocabulary's last tokens.
  bool extend(std::span<const float> logits, double min_acceptance);

  // Learns from the request's real tokens. Call it from DraftSession::observe().
  void observe(std::span<const TokenId> tokens);

 private:
  struct Prediction {
    DraftCalibration::Candidate chosen;
    std::optional<DraftCalibration::Candidate> other;
  };

  std::optional<Prediction> predict(std::span<const float> logits);

  DraftCalibration& calibration_;
  size_t vocabulary_size_;
  DraftRequest* request_ = nullptr;
  std::optional<Sampler> sampler_;
  double acceptance_ = 0;                // the probability that all of the draft is accepted; 0 once it has ended
  std::vector<Prediction> predictions_;  // the draft, and the token at which it ended
  size_t first_predicted_ = 0;           // the index, in the request's tokens, that the first of them is for
};

}  // namespace samovar
