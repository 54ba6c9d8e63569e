#include "engine/sampling/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "plan/media_span.h"

namespace samovar {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr size_t kScanBlock = 64;
constexpr size_t kLongestRepeat = 256;         // DRY treats longer repeats as being this long
constexpr size_t kSortGrowth = 64;             // growth factor of the sorted prefix; most draws end in the first 64
constexpr size_t kPreviewed = 16;              // the most candidates in a preview
constexpr size_t kZipfSample = 100;            // Mirostat 1 fits Zipf's law to this many candidates
constexpr size_t kMaxMerged = 256;             // the infill sampler merges prefixes among this many candidates
constexpr double kConfidentProbability = 0.2;  // the probability that the infill sampler requires of a token

// Whether any of up to kScanBlock values passes a test. A fixed count with no early exit lets the compiler vectorize.
template <class Test>
bool any_in_block(std::span<const float> values, size_t first, Test test) {
  if (values.size() - first < kScanBlock) return std::any_of(values.begin() + first, values.end(), test);
  int found = 0;
  for (size_t i = 0; i < kScanBlock; ++i) found |= test(values[first + i]) ? 1 : 0;
  return found != 0;
}

template <class Test>
bool any_is(std::span<const float> values, Test test) {
  for (size_t first = 0; first < values.size(); first += kScanBlock) {
    if (any_in_block(values, first, test)) return true;
  }
  return false;
}

// Logits stay finite, except that a banned token's is minus infinity.
void set_logit(float& logit, double value) {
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

// For each earlier position, reports the token there and the length, up to `longest`, of the sequence's suffix that
// also occurs just before it. This is the Z algorithm run backwards, so the work is linear however long repeats are.
template <class Report>
void for_each_repeat(std::span<const TokenId> tokens, size_t longest, Report report) {
  const auto from_end = tokens.rbegin();
  std::array<size_t, kLongestRepeat> known{};  // the Z array: the match length at each small distance from the end
  size_t match_start = 0;                      // the match that reaches furthest back, as distances from the end
  size_t match_end = 0;
  for (size_t distance = 1; distance < tokens.size(); ++distance) {
    size_t length = distance < match_end ? std::min(known[distance - match_start], match_end - distance) : 0;
    while (length < longest && distance + length < tokens.size() && from_end[length] == from_end[distance + length])
      ++length;
    if (distance < known.size()) known[distance] = length;
    if (distance + length > match_end) {
      match_start = distance;
      match_end = distance + length;
    }
    report(from_end[distance - 1], length);
  }
}

// SplitMix64.
uint64_t next_random(uint64_t& state) {
  uint64_t x = state += 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return x ^ x >> 31;
}

// In [0, 1).
double next_uniform(uint64_t& state) { return static_cast<double>(next_random(state) >> 11) * 0x1p-53; }

// The seed is hashed before the choice is added, or else seed 1's second choice would be seed 2's first.
uint64_t seed_of_choice(uint64_t seed, size_t choice) {
  if (choice == 0) return seed;
  uint64_t state = next_random(seed) + choice;
  return next_random(state);
}

bool is_turned_on(SamplerKind kind, const SamplingOptions& options) {
  switch (kind) {
    case SamplerKind::penalties:
      return options.repeat_penalty != 1 || options.presence_penalty != 0 || options.frequency_penalty != 0;
    case SamplerKind::dry:
      return options.dry.multiplier != 0;
    case SamplerKind::top_n_sigma:
      return options.top_n_sigma > 0;
    case SamplerKind::top_k:
      return options.top_k > 0;
    case SamplerKind::typical_p:
      return options.typical_p < 1;
    case SamplerKind::top_p:
      return options.top_p < 1;
    case SamplerKind::min_p:
      return options.min_p > 0;
    case SamplerKind::xtc:
      return options.xtc_probability > 0;
    case SamplerKind::temperature:
      return true;
    case SamplerKind::infill:
      return options.infill.text_of != nullptr;
  }
  return false;
}

bool only_cuts_the_tail(SamplerKind kind) {
  using enum SamplerKind;
  return kind == top_n_sigma || kind == top_k || kind == top_p || kind == min_p;
}

bool is_greedy(const SamplingOptions& options) { return options.temperature <= 0 && options.dynatemp_range <= 0; }

SamplerOrder effective_chain(const SamplingOptions& options) {
  if (options.mirostat.version != 0) return {SamplerKind::temperature};
  SamplerOrder chain;
  for (const SamplerKind kind : options.order) {
    // Cutting the tail cannot change a greedy pick. Without those samplers, it takes one pass over the logits.
    while (is_greedy(options) && kind == SamplerKind::temperature && !chain.empty() && only_cuts_the_tail(chain.back()))
      chain.pop_back();
    if (is_turned_on(kind, options)) chain.push_back(kind);
  }
  return chain;
}

}  // namespace

bool all_finite(std::span<const float> logits) {
  return !any_is(logits, [](float logit) { return !(std::abs(logit) <= kLargest); });
}

Sampler::Sampler(SamplingOptions options, std::span<const TokenId> prompt, size_t choice)
    : options_(std::move(options)),
      chain_(effective_chain(options_)),
      random_state_(seed_of_choice(options_.seed ? *options_.seed : std::random_device()(), choice)),
      mirostat_mu_(2.0 * options_.mirostat.tau),
      history_(prompt.end() - std::min(prompt.size(), std::max(options_.penalty_window, options_.dry.window)),
               prompt.end()) {
  std::erase_if(history_, is_media_token);
}

// The chain must begin with top-k or a greedy pick. Before that, biases and penalties may lower some logits, each of
// which can bring one more token into the top k.
bool Sampler::needs_only_top(size_t count) const {
  const auto raises = [](const auto& bias) { return bias.second > 0; };
  if (std::ranges::any_of(options_.logit_bias, raises) || std::ranges::count(chain_, SamplerKind::infill) > 0)
    return false;
  size_t lowered = options_.logit_bias.size();
  std::span<const SamplerKind> rest = chain_;
  if (!rest.empty() && rest.front() == SamplerKind::penalties) {
    if (options_.repeat_penalty < 1 || options_.presence_penalty < 0 || options_.frequency_penalty < 0) return false;
    lowered += std::min(options_.penalty_window, count);
    rest = rest.subspan(1);
  }
  if (rest.empty() || lowered >= count) return false;
  if (rest.front() == SamplerKind::top_k) return options_.top_k <= count - lowered;
  return rest.front() == SamplerKind::temperature && is_greedy(options_);
}

bool Sampler::likelier(const Candidate& left, const Candidate& right) {
  return left.logit != right.logit ? left.logit > right.logit : left.token < right.token;
}

std::span<const TokenId> Sampler::recent(size_t window) const {
  return std::span(history_).last(std::min(history_.size(), window));
}

std::span<float> Sampler::writable_logits() {
  if (logits_.data() != adjusted_.data()) {
    adjusted_.assign(logits_.begin(), logits_.end());
    logits_ = adjusted_;
  }
  return adjusted_;
}

void Sampler::ban_and_bias(const TokenMask* allowed) {
  if (allowed != nullptr) ban_others(*allowed, writable_logits());
  for (const auto& [token, bias] : options_.logit_bias) {
    float& logit = writable_logits()[index_of(token)];
    if (bias == -kInfinity) {
      logit = bias;
    } else {
      set_logit(logit, double{logit} + bias);
    }
  }
}

// The repetition, presence and frequency penalties. Logits are stored undivided by the temperature, so a penalty that
// comes after the temperature in the chain is multiplied by divisor_.
void Sampler::apply_penalties() {
  std::map<TokenId, double> counts;
  for (const TokenId token : recent(options_.penalty_window)) ++counts[token];
  for (const auto& [token, count] : counts) {
    float& logit = writable_logits()[index_of(token)];
    const double repeated =
        logit > 0 ? double{logit} / options_.repeat_penalty : double{logit} * options_.repeat_penalty;
    set_logit(logit, repeated - divisor_ * options_.presence_penalty - divisor_ * count * options_.frequency_penalty);
  }
  reread_logits();
}

// DRY ("don't repeat yourself"): penalizes each token that would extend a repeat. See DryOptions.
void Sampler::apply_dry() {
  const DryOptions& dry = options_.dry;
  const auto is_break = [&](TokenId token) { return dry.is_break && dry.is_break(token); };
  const std::span<const TokenId> tokens = recent(dry.window);
  const auto tail_end =
      std::find_if(tokens.rbegin(), tokens.rbegin() + std::min(tokens.size(), kLongestRepeat), is_break);

  std::map<TokenId, size_t> lengths;  // of the longest repeat that each token would lengthen
  for_each_repeat(tokens, tail_end - tokens.rbegin(), [&](TokenId next, size_t length) {
    if (length > 0 && length >= dry.allowed_length) lengths[next] = std::max(lengths[next], length);
  });
  for (const auto& [token, length] : lengths) {
    float& logit = writable_logits()[index_of(token)];
    if (!is_break(token))
      set_logit(logit, logit - divisor_ * dry.multiplier * std::pow(double{dry.base}, length - dry.allowed_length));
  }
  reread_logits();
}

void Sampler::reread_logits() {
  for (Candidate& candidate : candidates_) candidate.logit = logits_[index_of(candidate.token)];
  put_likeliest_first();
}

// Top-k selection over the whole vocabulary, in one pass that skips blocks with no logit above the current floor.
void Sampler::gather_likeliest(size_t count) {
  float floor = -kInfinity;  // what a logit must exceed to be among the likeliest so far
  const auto prune = [&] {
    std::ranges::nth_element(candidates_, candidates_.begin() + count - 1, likelier);
    candidates_.resize(count);
    floor = candidates_.back().logit;
  };
  for (size_t first = 0; first < logits_.size(); first += kScanBlock) {
    if (!any_in_block(logits_, first, [floor](float logit) { return logit > floor; })) continue;
    for (size_t i = first; i < std::min(first + kScanBlock, logits_.size()); ++i) {
      if (logits_[i] > floor) candidates_.push_back({logits_[i], id_at<TokenId>(i)});
    }
    if (candidates_.size() >= 2 * count) prune();
  }
  if (candidates_.size() > count) prune();
  put_likeliest_first();
}

void Sampler::put_likeliest_first() {
  if (!candidates_.empty()) std::iter_swap(candidates_.begin(), std::ranges::min_element(candidates_, likelier));
}

void Sampler::sort_candidates() {
  keep_top_k(logits_.size());
  std::ranges::sort(candidates_, likelier);
}

// Sorts lazily, because without top-k the candidates are the whole vocabulary. The first `sorted` candidates are in
// their final order. Returns how many are afterwards.
size_t Sampler::sort_further(size_t sorted) {
  const auto end = candidates_.begin() + std::min(sorted * kSortGrowth, candidates_.size());
  std::nth_element(candidates_.begin() + sorted, end, candidates_.end(), likelier);
  std::sort(candidates_.begin() + sorted, end, likelier);
  return end - candidates_.begin();
}

// Softmax without the division: the likeliest candidate gets weight 1. Returns the sum of all weights.
double Sampler::compute_weights() {
  keep_top_k(logits_.size());
  const double top = candidates_.front().logit;
  double total = 0;
  for (Candidate& candidate : candidates_) {
    candidate.weight = std::exp((candidate.logit - top) / divisor_);
    total += candidate.weight;
  }
  return total;
}

void Sampler::keep_top_k(size_t count) {
  if (candidates_.empty()) {
    gather_likeliest(std::min(count, logits_.size()));
  } else if (count < candidates_.size()) {
    std::ranges::nth_element(candidates_, candidates_.begin() + count, likelier);
    candidates_.resize(count);
    put_likeliest_first();
  }
}

void Sampler::keep_top_n_sigma() {
  keep_top_k(logits_.size());
  const auto count = static_cast<double>(candidates_.size());
  double mean = 0;
  for (const Candidate& candidate : candidates_) mean += candidate.logit / count;
  double variance = 0;
  for (const Candidate& candidate : candidates_)
    variance += (candidate.logit - mean) * (candidate.logit - mean) / count;
  const double floor = candidates_.front().logit - options_.top_n_sigma * std::sqrt(variance);
  std::erase_if(candidates_, [floor](const Candidate& candidate) { return candidate.logit < floor; });
}

// Locally typical sampling: keeps the tokens whose surprise is nearest to the entropy.
void Sampler::keep_typical() {
  const double total = compute_weights();
  double mean_logit = 0;
  for (const Candidate& candidate : candidates_) mean_logit += candidate.weight / total * candidate.logit;
  std::ranges::sort(candidates_, {}, [&](const Candidate& candidate) {
    return std::pair(std::abs(candidate.logit - mean_logit), candidate.token);
  });
  size_t count = 0;
  for (double mass = 0; count < candidates_.size() && (mass <= options_.typical_p * total || count < options_.min_keep);
       ++count)
    mass += candidates_[count].weight;
  candidates_.resize(count);
  put_likeliest_first();
}

void Sampler::keep_top_p() {
  const double wanted = options_.top_p * compute_weights();
  size_t sorted = 1;
  size_t count = 1;
  for (double mass = 1; count < candidates_.size() && (mass < wanted || count < options_.min_keep); ++count) {
    if (count == sorted) sorted = sort_further(sorted);
    mass += candidates_[count].weight;
  }
  candidates_.resize(count);
}

void Sampler::keep_min_p() {
  compute_weights();
  const auto is_unlikely = [&](const Candidate& candidate) { return candidate.weight < options_.min_p; };
  if (candidates_.size() - std::ranges::count_if(candidates_, is_unlikely) < options_.min_keep) {
    keep_top_k(options_.min_keep);
  } else {
    std::erase_if(candidates_, is_unlikely);
  }
}

// XTC ("exclude top choices"): sometimes removes all but the least likely of the tokens above a threshold.
void Sampler::apply_xtc() {
  const double least = options_.xtc_threshold * compute_weights();
  const size_t count = std::ranges::count_if(candidates_, [&](const Candidate& one) { return one.weight >= least; });
  if (count > 1 && next_uniform(random_state_) < options_.xtc_probability &&
      candidates_.size() - count + 1 >= options_.min_keep) {
    std::ranges::nth_element(candidates_, candidates_.begin() + count - 1, likelier);
    candidates_.erase(candidates_.begin(), candidates_.begin() + count - 1);
  }
}

void Sampler::apply_temperature() {
  double temperature = options_.temperature;
  if (options_.dynatemp_range > 0 && options_.mirostat.version == 0) {
    const double total = compute_weights();
    double entropy = 0;
    for (const Candidate& candidate : candidates_) {
      if (const double probability = candidate.weight / total; probability > 0)
        entropy -= probability * std::log(probability);
    }
    const double relative_entropy = entropy > 0 ? std::min(entropy / std::log(candidates_.size()), 1.0) : 0;
    const double lowest = std::max(temperature - options_.dynatemp_range, 0.0);
    const double highest = temperature + options_.dynatemp_range;
    temperature = lowest + (highest - lowest) * std::pow(relative_entropy, options_.dynatemp_exponent);
  }
  if (temperature > 0) {
    divisor_ = std::clamp<double>(divisor_ * temperature, std::numeric_limits<float>::denorm_min(), kLargest);
  } else {
    keep_top_k(1);
    divisor_ = 0;
  }
}

// Where one token's text is a prefix of another's, the likelier takes the weight of both. Needs sorted candidates.
void Sampler::merge_prefixes() {
  const std::span merged = std::span(candidates_).first(std::min(candidates_.size(), kMaxMerged));
  std::vector<std::string_view> texts;
  for (const Candidate& candidate : merged) texts.push_back(options_.infill.text_of(candidate.token).value_or(""));
  for (size_t prefix = 0; prefix < merged.size(); ++prefix) {
    for (size_t other = 0; other < merged.size() && merged[prefix].weight > 0 && !texts[prefix].empty(); ++other) {
      if (other == prefix || !texts[other].starts_with(texts[prefix])) continue;
      const bool prefix_wins = merged[prefix].weight >= merged[other].weight;
      merged[prefix_wins ? prefix : other].weight += std::exchange(merged[prefix_wins ? other : prefix].weight, 0);
    }
  }
}

// The infill sampler, for code completion in an editor, which should end as soon as the model is unsure.
void Sampler::keep_confident_infill() {
  const auto is_text = [&](const Candidate& candidate) { return options_.infill.text_of(candidate.token).has_value(); };
  const auto weight_of_all = [&] {
    double sum = 0;
    for (const Candidate& candidate : candidates_) sum += candidate.weight;
    return sum;
  };
  const auto drop_text_below = [&](double least) {
    std::erase_if(candidates_, [&](const Candidate& one) { return one.weight < least && is_text(one); });
  };
  sort_candidates();
  const double total = compute_weights();
  const Candidate likeliest = candidates_.front();
  double end_weight = 0;
  for (const Candidate& candidate : candidates_) end_weight += is_text(candidate) ? 0 : candidate.weight;
  if (3 * end_weight * static_cast<double>(candidates_.size()) > total - end_weight) {
    std::erase_if(candidates_, is_text);
    return;
  }
  merge_prefixes();
  drop_text_below(kConfidentProbability * total);
  if (const auto texts = std::ranges::count_if(candidates_, is_text); texts > 0) {
    drop_text_below(weight_of_all() / static_cast<double>(texts + 1));
  } else if (const auto end = options_.infill.end; end && logits_[index_of(*end)] != -kInfinity) {
    candidates_ = {{logits_[index_of(*end)], *end}};
  }
  if (candidates_.empty()) candidates_ = {likeliest};
}

void Sampler::apply(SamplerKind kind) {
  switch (kind) {
    case SamplerKind::penalties:
      return apply_penalties();
    case SamplerKind::dry:
      return apply_dry();
    case SamplerKind::top_n_sigma:
      return keep_top_n_sigma();
    case SamplerKind::top_k:
      return keep_top_k(options_.top_k);
    case SamplerKind::typical_p:
      return keep_typical();
    case SamplerKind::top_p:
      return keep_top_p();
    case SamplerKind::min_p:
      return keep_min_p();
    case SamplerKind::xtc:
      return apply_xtc();
    case SamplerKind::temperature:
      return apply_temperature();
    case SamplerKind::infill:
      return keep_confident_infill();
  }
}

const Sampler::Candidate& Sampler::draw() {
  double point = next_uniform(random_state_) * compute_weights();
  for (size_t i = 0, sorted = 1; i < candidates_.size(); ++i) {
    if (i == sorted) sorted = sort_further(sorted);
    point -= candidates_[i].weight;
    if (point < 0) return candidates_[i];
  }
  return candidates_.front();
}

// How many candidates Mirostat keeps. Version 2 drops each candidate whose surprise exceeds mu. Version 1 fits Zipf's
// law to the likeliest candidates, and derives the count that gives the target surprise (Basu et al., 2021).
size_t Sampler::mirostat_count() {
  const double total = compute_weights();
  if (options_.mirostat.version == 2) {
    const double least = total * std::exp2(-mirostat_mu_);
    return std::ranges::count_if(candidates_, [least](const Candidate& one) { return one.weight >= least; });
  }
  const size_t sample = std::min(candidates_.size(), kZipfSample);
  std::ranges::partial_sort(candidates_, candidates_.begin() + sample, likelier);
  double products = 0;
  double squares = 0;
  for (size_t i = 1; i < sample; ++i) {
    const double rank_gap = std::log(static_cast<double>(i + 1) / static_cast<double>(i));
    products += rank_gap * (double{candidates_[i - 1].logit} - candidates_[i].logit) / divisor_;
    squares += rank_gap * rank_gap;
  }
  const double exponent = products / squares;
  const double excess = exponent - 1;
  const auto size = static_cast<double>(logits_.size());
  const double count = std::pow(excess * std::exp2(mirostat_mu_) / (1 - std::pow(size, -excess)), 1 / exponent);
  return count >= 1 ? static_cast<size_t>(std::min(count, size)) : 0;
}

TokenId Sampler::draw_with_mirostat() {
  keep_top_k(std::max<size_t>(mirostat_count(), 1));
  const Candidate& chosen = draw();
  const double surprise = std::log2(compute_weights() / chosen.weight);
  mirostat_mu_ -= options_.mirostat.eta * (surprise - options_.mirostat.tau);
  return chosen.token;
}

// Lends the thread's buffers to this sampler while `work` runs.
template <class Work>
auto Sampler::with_scratch(std::span<const float> logits, const Work& work) {
  thread_local std::vector<float> spare_logits;
  thread_local std::vector<Candidate> spare_candidates;
  adjusted_ = std::exchange(spare_logits, {});
  candidates_ = std::exchange(spare_candidates, {});
  logits_ = logits;
  auto result = work();
  spare_logits = std::exchange(adjusted_, {});
  spare_candidates = std::exchange(candidates_, {});
  return result;
}

std::optional<TokenId> Sampler::sample_among(std::span<const float> logits, const TokenMask* allowed) {
  return with_scratch(logits, [&] { return run_samplers(allowed); });
}

// Applies the chain, up to a greedy pick if it has one. Returns false if every token is banned.
bool Sampler::run_chain(const TokenMask* allowed) {
  candidates_.clear();
  divisor_ = 1;
  ban_and_bias(allowed);
  if (!any_is(logits_, [](float logit) { return logit != -kInfinity; })) return false;
  for (auto kind = chain_.begin(); kind != chain_.end() && divisor_ != 0; ++kind) apply(*kind);
  return true;
}

std::optional<TokenId> Sampler::run_samplers(const TokenMask* allowed) {
  if (!run_chain(allowed)) return {};
  if (divisor_ == 0) return history_.emplace_back(candidates_.front().token);
  return history_.emplace_back(options_.mirostat.version == 0 ? draw().token : draw_with_mirostat());
}

Sampler::Preview Sampler::preview_draw() {
  Preview preview;
  if (divisor_ == 0) {
    candidates_.clear();
    keep_top_k(kPreviewed);
    divisor_ = 1;
  } else {
    if (options_.mirostat.version != 0) keep_top_k(std::max<size_t>(mirostat_count(), 1));
    preview.point = next_uniform(random_state_);
  }
  const double total = compute_weights();
  keep_top_k(kPreviewed);
  sort_candidates();
  for (const Candidate& candidate : candidates_)
    preview.likeliest.push_back({candidate.token, candidate.weight / total});
  return preview;
}

Sampler::Preview Sampler::preview(std::span<const float> logits, size_t vocabulary_size) {
  if (any_is(logits, [](float logit) { return !(logit <= kLargest); })) return {};
  return with_scratch(logits, [&] {
    if (logits.size() < vocabulary_size) {
      writable_logits();
      adjusted_.resize(vocabulary_size, -kInfinity);
      logits_ = adjusted_;
    }
    return run_chain(nullptr) ? preview_draw() : Preview();
  });
}

}  // namespace samovar
