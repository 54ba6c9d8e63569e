// Turns a drafter's logits into draft tokens, and estimates how likely each is to be accepted.
//
// It uses coupled sampling: a copy of the request's own sampler has the request's settings, and the very random numbers
// that the target model's tokens will be drawn with. So a drafter whose logits equal the target's is always right, at
// any temperature. The request's sampler is only read, so the reply does not change.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafts/drafter.h"
#include "engine/sampling/sampler.h"

namespace samovar {

// How often one drafter's tokens have been accepted, by how sure it was of them. All its requests share this.
class DraftCalibration {
 public:
  double acceptance(double confidence) const;
  void record(double confidence, bool is_accepted);

 private:
  struct Tally {
    double surplus = 0;  // accepted tokens, less the sum of their confidences
    double tries = 0;
  };

  static constexpr size_t kBins = 8;
  static size_t bin_of(double confidence);

  std::array<Tally, kBins> tallies_;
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
    TokenId token;
    double confidence;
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
