#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "base/error.h"
#include "formats/checkpoint.h"

namespace samovar {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr size_t kScanBlock = 64;

// Whether any of up to kScanBlock values passes a test. A fixed count with no early exit lets the compiler vectorize.
template <class Test>
bool any_in_block(std::span<const float> values, size_t first, Test test) {
  if (values.size() - first < kScanBlock) return std::any_of(values.begin() + first, values.end(), test);
  int found = 0;
  for (size_t i = 0; i < kScanBlock; ++i) found |= test(values[first + i]) ? 1 : 0;
  return found != 0;
}

// SplitMix64, as a number in [0, 1).
double next_uniform(uint64_t& state) {
  uint64_t x = state += 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return static_cast<double>((x ^ x >> 31) >> 11) * 0x1p-53;
}

}  // namespace

SamplingOptions SamplingOptions::recommended_for(const Checkpoint& checkpoint) {
  const Settings config = checkpoint.side_settings("generation_config.json");
  const auto setting = [&](std::string_view in_gguf, std::string_view in_config) {
    const auto value = checkpoint.settings().real(fmt::format("general.sampling.{}", in_gguf));
    return value ? value : config.real(in_config);
  };
  SamplingOptions options;
  options.temperature = static_cast<float>(setting("temp", "temperature").value_or(options.temperature));
  options.top_p = static_cast<float>(setting("top_p", "top_p").value_or(options.top_p));
  options.min_p = static_cast<float>(setting("min_p", "min_p").value_or(options.min_p));
  options.repeat_penalty = static_cast<float>(setting("penalty_repeat", "repetition_penalty").value_or(1));
  const auto count = [](double value, size_t if_negative) {
    return value >= 0 ? static_cast<size_t>(std::min(value, 1e9)) : if_negative;
  };
  if (const auto top_k = setting("top_k", "top_k")) options.top_k = count(*top_k, 0);
  if (const auto window = setting("penalty_last_n", "")) options.penalty_window = count(*window, SIZE_MAX);
  if (config.flag("do_sample") == false) options.temperature = 0;
  return options;
}

void SamplingOptions::check(size_t vocabulary_size) const {
  const auto within = [](std::string_view name, float value, float lowest, float highest, std::string_view expected) {
    if (!(value >= lowest && value <= highest)) fail("The {} is {}, and must be {}.", name, value, expected);
  };
  within("temperature", temperature, 0, kLargest, "0 or more");
  within("top-p", top_p, 0, 1, "from 0 to 1");
  within("min-p", min_p, 0, 1, "from 0 to 1");
  within("repeat penalty", repeat_penalty, 1e-6F, kLargest, "more than 0");
  within("presence penalty", presence_penalty, -kLargest, kLargest, "a finite number");
  within("frequency penalty", frequency_penalty, -kLargest, kLargest, "a finite number");
  size_t banned = 0;
  for (const auto& [token, bias] : logit_bias) {
    if (index_of(token) >= vocabulary_size) {
      fail("A logit bias names token {}, but the model's tokens are 0 to {}.", static_cast<int>(token),
           vocabulary_size - 1);
    }
    within("logit bias", bias, -kInfinity, kInfinity, "a number");
    banned += bias == -kInfinity ? 1 : 0;
  }
  if (banned == vocabulary_size) fail("The logit bias bans every token. Allow at least one.");
}

bool all_finite(std::span<const float> logits) {
  for (size_t first = 0; first < logits.size(); first += kScanBlock) {
    if (any_in_block(logits, first, [](float logit) { return !(std::abs(logit) <= kLargest); })) return false;
  }
  return true;
}

Sampler::Sampler(SamplingOptions options, std::span<const TokenId> prompt)
    : options_(std::move(options)),
      random_state_(options_.seed ? *options_.seed : std::random_device()()),
      history_(prompt.end() - std::min(prompt.size(), options_.penalty_window), prompt.end()) {}

bool Sampler::likelier(const Candidate& left, const Candidate& right) {
  return left.logit != right.logit ? left.logit > right.logit : left.token < right.token;
}

// Logits stay finite, except that a banned token's becomes minus infinity.
std::span<const float> Sampler::adjust(std::span<const float> logits) {
  const bool penalizes =
      options_.repeat_penalty != 1 || options_.presence_penalty != 0 || options_.frequency_penalty != 0;
  if (!penalizes && options_.logit_bias.empty()) return logits;
  const auto finite = [](double value) { return static_cast<float>(std::clamp<double>(value, -kLargest, kLargest)); };
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : options_.logit_bias) {
    float& logit = adjusted_[index_of(token)];
    logit = bias == -kInfinity ? bias : finite(double{logit} + bias);
  }
  if (!penalizes) return adjusted_;

  std::map<TokenId, double> counts;
  for (const TokenId token : std::span(history_).last(std::min(history_.size(), options_.penalty_window)))
    ++counts[token];
  for (const auto& [token, count] : counts) {
    const double logit = adjusted_[index_of(token)];
    if (logit == -kInfinity) continue;
    const double repeated = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
    adjusted_[index_of(token)] = finite(repeated - options_.presence_penalty - count * options_.frequency_penalty);
  }
  return adjusted_;
}

// Leaves the likeliest candidate first, and the others in any order.
void Sampler::keep_likeliest(std::span<const float> logits, size_t count) {
  float floor = -kInfinity;  // what a logit must exceed to be among the likeliest so far
  const auto prune = [&] {
    std::ranges::nth_element(candidates_, candidates_.begin() + count - 1, likelier);
    candidates_.resize(count);
    floor = candidates_.back().logit;
  };
  candidates_.clear();
  for (size_t first = 0; first < logits.size(); first += kScanBlock) {
    if (!any_in_block(logits, first, [floor](float logit) { return logit > floor; })) continue;
    for (size_t i = first; i < std::min(first + kScanBlock, logits.size()); ++i) {
      if (logits[i] > floor) candidates_.push_back({logits[i], id_at<TokenId>(i)});
    }
    if (candidates_.size() >= 2 * count) prune();
  }
  if (candidates_.size() > count) prune();
  std::iter_swap(candidates_.begin(), std::ranges::min_element(candidates_, likelier));
}

// Gives the likeliest candidate the weight 1. Returns the sum of all weights.
double Sampler::weigh(float temperature) {
  const double top = candidates_.front().logit;
  double total = 0;
  for (Candidate& candidate : candidates_) total += candidate.weight = std::exp((candidate.logit - top) / temperature);
  return total;
}

// Top-p measures against all that top-k has left, so min-p can go first and spare it most of the sorting.
void Sampler::keep_top_p() {
  const double wanted = options_.top_p * weigh(1);
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < options_.min_p; });
  std::ranges::sort(candidates_, likelier);
  if (options_.top_p == 1) return;
  size_t count = 1;
  for (double mass = 1; count < candidates_.size() && mass < wanted; ++count) mass += candidates_[count].weight;
  candidates_.resize(count);
}

TokenId Sampler::draw() {
  double point = next_uniform(random_state_) * weigh(options_.temperature);
  for (const Candidate& candidate : candidates_) {
    point -= candidate.weight;
    if (point < 0) return candidate.token;
  }
  return candidates_.front().token;
}

TokenId Sampler::choose(std::span<const float> logits) {
  const bool greedy = options_.temperature == 0;
  const size_t count = options_.top_k == 0 ? logits.size() : std::min(options_.top_k, logits.size());
  keep_likeliest(adjust(logits), greedy ? 1 : count);
  if (!greedy) keep_top_p();
  history_.push_back(greedy ? candidates_.front().token : draw());
  return history_.back();
}

}  // namespace samovar
