#include "engine/drafts/draft_sampler.h"

#include <algorithm>
#include <cmath>

namespace samovar {
namespace {

constexpr double kCalibrationPriorTries = 8;  // a prior weighs as much as this many observed candidates
constexpr double kCalibrationDecay =
    0.99;  // each new candidate scales the weight of the earlier ones in its bin by this
constexpr double kMeanAcceptanceRate = 1.0 / 64;

// The probability that a candidate is right, before any has been observed. The figures are rough fits to SmolLM2-135M
// as a draft model for SmolLM2-1.7B.
double prior_acceptance(const DraftCalibration::Candidate& candidate) {
  using enum DraftCalibration::Kind;
  const double probability = candidate.probability;
  if (candidate.kind == greedy) return std::sqrt(probability);
  if (candidate.kind == likeliest_drawn) return probability * (0.65 + 0.3 * probability);
  return probability * (candidate.kind == likeliest_passed ? 0.65 : 0.6);
}

}  // namespace

size_t DraftCalibration::bin_of(const Candidate& candidate) {
  return index_of(candidate.kind) * kBins + std::min(static_cast<size_t>(candidate.probability * kBins), kBins - 1);
}

double DraftCalibration::acceptance(const Candidate& candidate) const {
  const Tally& tally = tallies_[bin_of(candidate)];
  return std::clamp(prior_acceptance(candidate) + tally.surplus / (tally.tries + kCalibrationPriorTries), 0.0, 1.0);
}

void DraftCalibration::record(const Candidate& candidate, bool is_right) {
  Tally& tally = tallies_[bin_of(candidate)];
  tally = {kCalibrationDecay * tally.surplus + (is_right ? 1 : 0) - prior_acceptance(candidate),
           kCalibrationDecay * tally.tries + 1};
}

void DraftCalibration::record_choice(bool is_right) {
  mean_acceptance_ = std::lerp(mean_acceptance_, is_right ? 1.0 : 0.0, kMeanAcceptanceRate);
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

// A token that turns out too unlikely is dropped, and loses nothing. So where the mean token gains little, the gain is
// that of acceptances spread evenly from 0 to 1, scaled to their mean.
double DraftSampler::expected_gain(double min_acceptance) const {
  const double mean = calibration_.mean_acceptance();
  const double margin = acceptance_ - min_acceptance;
  return std::max(mean * acceptance_ - min_acceptance, mean * margin * margin / acceptance_);
}

std::optional<DraftSampler::Prediction> DraftSampler::predict(std::span<const float> logits) {
  using enum DraftCalibration::Kind;
  const Sampler::Preview preview = sampler_.value().preview(logits, vocabulary_size_);
  if (preview.likeliest.empty()) return {};
  const auto [top, top_probability] = preview.likeliest.front();
  if (!preview.point) return Prediction{{top, greedy, top_probability}};
  if (*preview.point < top_probability) return Prediction{{top, likeliest_drawn, top_probability}};

  const DraftCalibration::Candidate passed{top, likeliest_passed, top_probability};
  double end = 0;
  for (const auto& [token, probability] : preview.likeliest) {
    end += probability;
    if (*preview.point >= end) continue;
    const DraftCalibration::Candidate coupled{token, drawn, probability};
    if (calibration_.acceptance(coupled) > calibration_.acceptance(passed)) return Prediction{coupled, passed};
    return Prediction{passed, coupled};
  }
  return Prediction{passed};
}

bool DraftSampler::extend(std::span<const float> logits, double min_acceptance) {
  const std::optional<Prediction> prediction = predict(logits);
  if (prediction) {
    predictions_.push_back(*prediction);
    acceptance_ *= calibration_.acceptance(prediction->chosen);
  }
  if (!prediction || acceptance_ < min_acceptance || prediction->chosen.probability < request_->min_probability) {
    acceptance_ = 0;
    return false;
  }
  request_->draft.push_back(prediction->chosen.token);
  sampler_.value().assume(prediction->chosen.token);
  return true;
}

// A prediction shows something only if those before it were right.
void DraftSampler::observe(std::span<const TokenId> tokens) {
  if (predictions_.empty() || tokens.size() != first_predicted_ + 1) return predictions_.clear();
  const auto [chosen, other] = predictions_.front();
  const bool is_right = chosen.token == tokens.back();
  calibration_.record_choice(is_right);
  calibration_.record(chosen, is_right);
  if (other) calibration_.record(*other, other->token == tokens.back());
  predictions_.erase(predictions_.begin(), is_right ? predictions_.begin() + 1 : predictions_.end());
  ++first_predicted_;
}

}  // namespace samovar
