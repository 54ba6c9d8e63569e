#include "engine/drafts/draft_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace samovar {
namespace {

constexpr double kCalibrationPriorTries = 8;  // a confidence is taken at its word with the weight of this many tokens
constexpr double kCalibrationDecay = 0.99;    // each new token scales the weight of the earlier ones in its bin by this
constexpr double kTypicalAcceptance = 0.75;

}  // namespace

size_t DraftCalibration::bin_of(double confidence) {
  return std::min(static_cast<size_t>(confidence * kBins), kBins - 1);
}

double DraftCalibration::acceptance(double confidence) const {
  const Tally& tally = tallies_[bin_of(confidence)];
  return std::clamp(confidence + tally.surplus / (tally.tries + kCalibrationPriorTries), 0.0, 1.0);
}

void DraftCalibration::record(double confidence, bool is_accepted) {
  Tally& tally = tallies_[bin_of(confidence)];
  tally = {kCalibrationDecay * tally.surplus + (is_accepted ? 1 : 0) - confidence, kCalibrationDecay * tally.tries + 1};
}

void DraftSampler::begin(DraftRequest& request) {
  request_ = &request;
  sampler_ = *request.sampler;
  acceptance_ = 1;
  predictions_.clear();
  first_predicted_ = request.tokens.size();
}

bool DraftSampler::may_go_on(double min_acceptance) const {
  return request_->draft.size() < request_->max_tokens && acceptance_ > min_acceptance;
}

double DraftSampler::expected_gain(double min_acceptance) const {
  return kTypicalAcceptance * (acceptance_ - min_acceptance);
}

std::optional<DraftSampler::Prediction> DraftSampler::predict(std::span<const float> logits) {
  const Sampler::Preview preview = sampler_.value().preview(logits, vocabulary_size_);
  double end = 0;
  for (const auto& [token, probability] : preview.likeliest) {
    end += probability;
    if (preview.point.value_or(0) < end) return Prediction{token, std::sqrt(probability)};
  }
  return {};
}

bool DraftSampler::extend(std::span<const float> logits, double min_acceptance) {
  const std::optional<Prediction> prediction = predict(logits);
  if (prediction) predictions_.push_back(*prediction);
  acceptance_ *= prediction ? calibration_.acceptance(prediction->confidence) : 0;
  if (!prediction || acceptance_ < min_acceptance) {
    acceptance_ = 0;
    return false;
  }
  request_->draft.push_back(prediction->token);
  sampler_.value().assume(prediction->token);
  return true;
}

// A prediction shows something only if those before it were right.
void DraftSampler::observe(std::span<const TokenId> tokens) {
  if (predictions_.empty()) return;
  if (tokens.size() != first_predicted_ + 1) return predictions_.clear();
  const bool is_right = predictions_.front().token == tokens.back();
  calibration_.record(predictions_.front().confidence, is_right);
  predictions_.erase(predictions_.begin(), is_right ? predictions_.begin() + 1 : predictions_.end());
  ++first_predicted_;
}

}  // namespace samovar
