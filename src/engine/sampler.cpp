#include "engine/sampler.h"

#include <algorithm>
#include <bit>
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
constexpr size_t kLongestRepeat = 256;  // that DRY tells from a longer one

// Whether any of up to kScanBlock values passes a test. A fixed count with no early exit lets the compiler vectorize.
template <class Test>
bool any_in_block(std::span<const float> values, size_t first, Test test) {
  if (values.size() - first < kScanBlock) return std::any_of(values.begin() + first, values.end(), test);
  int found = 0;
  for (size_t i = 0; i < kScanBlock; ++i) found |= test(values[first + i]) ? 1 : 0;
  return found != 0;
}

// Logits stay finite, except that a banned token's is minus infinity.
void change(float& logit, double value) {
  if (logit != -kInfinity) logit = static_cast<float>(std::clamp<double>(value, -kLargest, kLargest));
}

void ban_others(const TokenMask& allowed, std::span<float> logits) {
  for (size_t first = 0; first < logits.size(); first += TokenMask::kWordBits) {
    const uint64_t bits = allowed.word(first / TokenMask::kWordBits);
    const std::span block = logits.subspan(first, std::min(TokenMask::kWordBits, logits.size() - first));
    if (bits == 0) {
      std::ranges::fill(block, -kInfinity);
      continue;
    }
    for (uint64_t banned = ~bits; banned != 0; banned &= banned - 1) {
      if (const size_t i = std::countr_zero(banned); i < block.size()) block[i] = -kInfinity;
    }
  }
}

// SplitMix64, as a number in [0, 1).
double next_uniform(uint64_t& state) {
  uint64_t x = state += 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return static_cast<double>((x ^ x >> 31) >> 11) * 0x1p-53;
}

}  // namespace

SamplingOptions SamplingOptions::recommended_for(const Checkpoint& checkpoint, size_t vocabulary_size) {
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
  for (const Settings::Integers& suppressed :
       {checkpoint.settings().one_or_more_integers("tokenizer.ggml.suppress_tokens"),
        config.one_or_more_integers("suppress_tokens")}) {
    for (const int64_t token : suppressed) {
      if (token >= 0 && std::cmp_less(token, vocabulary_size)) options.logit_bias[id_at<TokenId>(token)] = -kInfinity;
    }
  }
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
  within("typical-p", typical_p, 0, 1, "from 0 to 1");
  within("XTC probability", xtc_probability, 0, 1, "from 0 to 1");
  within("XTC threshold", xtc_threshold, 0, 1, "from 0 to 1");
  within("DRY multiplier", dry.multiplier, 0, kLargest, "0 or more");
  within("DRY base", dry.base, 1, kLargest, "1 or more");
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
      history_(prompt.end() - std::min(prompt.size(), std::max(options_.penalty_window, options_.dry.window)),
               prompt.end()) {}

bool Sampler::likelier(const Candidate& left, const Candidate& right) {
  return left.logit != right.logit ? left.logit > right.logit : left.token < right.token;
}

std::span<const TokenId> Sampler::recent(size_t window) const {
  return std::span(history_).last(std::min(history_.size(), window));
}

void Sampler::penalize_recent() {
  std::map<TokenId, double> counts;
  for (const TokenId token : recent(options_.penalty_window)) ++counts[token];
  for (const auto& [token, count] : counts) {
    float& logit = adjusted_[index_of(token)];
    const double repeated =
        logit > 0 ? double{logit} / options_.repeat_penalty : double{logit} * options_.repeat_penalty;
    change(logit, repeated - options_.presence_penalty - count * options_.frequency_penalty);
  }
}

void Sampler::penalize_repeats() {
  const DryOptions& dry = options_.dry;
  const auto is_break = [&](TokenId token) { return dry.is_break && dry.is_break(token); };
  const std::span<const TokenId> tokens = recent(dry.window);
  const auto tail_end =
      std::find_if(tokens.rbegin(), tokens.rbegin() + std::min(tokens.size(), kLongestRepeat), is_break);

  std::map<TokenId, size_t> lengths;  // of the longest repeat that each token would lengthen
  for (auto next = tokens.rbegin(); next != tokens.rend(); ++next) {
    const size_t length = std::mismatch(tokens.rbegin(), tail_end, next + 1, tokens.rend()).first - tokens.rbegin();
    if (length > 0 && length >= dry.allowed_length) lengths[*next] = std::max(lengths[*next], length);
  }
  for (const auto& [token, length] : lengths) {
    float& logit = adjusted_[index_of(token)];
    if (!is_break(token))
      change(logit, logit - dry.multiplier * std::pow(double{dry.base}, length - dry.allowed_length));
  }
}

std::span<const float> Sampler::adjust(std::span<const float> logits, const TokenMask* allowed) {
  const bool penalizes =
      options_.repeat_penalty != 1 || options_.presence_penalty != 0 || options_.frequency_penalty != 0;
  if (!penalizes && options_.dry.multiplier == 0 && options_.logit_bias.empty() && allowed == nullptr) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  if (allowed != nullptr) ban_others(*allowed, adjusted_);
  for (const auto& [token, bias] : options_.logit_bias) {
    float& logit = adjusted_[index_of(token)];
    bias == -kInfinity ? static_cast<void>(logit = bias) : change(logit, double{logit} + bias);
  }
  if (penalizes) penalize_recent();
  if (options_.dry.multiplier != 0) penalize_repeats();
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
  if (!candidates_.empty()) std::iter_swap(candidates_.begin(), std::ranges::min_element(candidates_, likelier));
}

// Gives the likeliest candidate the weight 1. Returns the sum of all weights.
double Sampler::weigh(float temperature) {
  const double top = candidates_.front().logit;
  double total = 0;
  for (Candidate& candidate : candidates_) total += candidate.weight = std::exp((candidate.logit - top) / temperature);
  return total;
}

// Keeps the tokens whose surprise is nearest to the expected one.
void Sampler::keep_typical() {
  const double total = weigh(1);
  double mean_logit = 0;
  for (const Candidate& candidate : candidates_) mean_logit += candidate.weight / total * candidate.logit;
  std::ranges::sort(candidates_, {}, [&](const Candidate& candidate) {
    return std::pair(std::abs(candidate.logit - mean_logit), candidate.token);
  });
  size_t count = 0;
  for (double mass = 0; count < candidates_.size() && mass <= options_.typical_p * total; ++count)
    mass += candidates_[count].weight;
  candidates_.resize(count);
  std::iter_swap(candidates_.begin(), std::ranges::min_element(candidates_, likelier));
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

// The candidates are in order.
void Sampler::exclude_top_choices() {
  const double least = options_.xtc_threshold * weigh(1);
  const auto count = std::ranges::count_if(candidates_, [&](const Candidate& one) { return one.weight >= least; });
  if (count > 1 && next_uniform(random_state_) < options_.xtc_probability)
    candidates_.erase(candidates_.begin(), candidates_.begin() + count - 1);
}

std::optional<TokenId> Sampler::choose_among(std::span<const float> logits, const TokenMask* allowed) {
  const bool greedy = options_.temperature == 0;
  const bool may_drop_likeliest = options_.typical_p < 1 || options_.xtc_probability > 0;
  const size_t count = options_.top_k == 0 ? logits.size() : std::min(options_.top_k, logits.size());
  keep_likeliest(adjust(logits, allowed), greedy && !may_drop_likeliest ? 1 : count);
  if (candidates_.empty()) return {};
  if (options_.typical_p < 1) keep_typical();
  keep_top_p();
  if (options_.xtc_probability > 0) exclude_top_choices();
  history_.push_back(greedy ? candidates_.front().token : draw());
  return history_.back();
}

}  // namespace samovar
