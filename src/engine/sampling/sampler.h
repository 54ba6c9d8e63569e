// Samples the next token from a row of logits. It applies the grammar's mask and the logit bias, then the sampler chain
// (logits processors) in the options' order, and draws from the remaining candidates. The same seed and logits give the
// same tokens on every platform.
#pragma once

#include "engine/sampling/sampling_options.h"
#include "text/token_mask.h"

namespace samovar {

bool all_finite(std::span<const float> logits);

class Sampler {
 public:
  // `choice` numbers the completions of one prompt. Choice 0 uses the options' seed, and the others derive their own.
  Sampler(SamplingOptions options, std::span<const TokenId> prompt, size_t choice = 0);

  // No logit may be NaN or plus infinity. The sampled token joins the history that penalties look at.
  TokenId choose(std::span<const float> logits) { return *sample_among(logits, nullptr); }

  // Samples among the allowed tokens only; null allows all. Returns nothing if the logit bias bans all of them.
  std::optional<TokenId> sample_among(std::span<const float> logits, const TokenMask* allowed);

  // Whether the `count` largest logits always decide the token, so that the others may be given as minus infinity.
  // That does not hold under a mask.
  bool needs_only_top(size_t count) const;

  // For drafters, which look ahead on a copy of a request's sampler. A draw lays the candidates along [0, 1), the
  // likeliest first and each as wide as its probability, and takes the one at a random point.
  struct Preview {
    struct Odds {
      TokenId token;
      double probability;
    };
    std::vector<Odds> likeliest;  // the first few candidates; for a greedy pick, as at temperature 1
    std::optional<double> point;  // empty for a greedy pick
  };
  // Uses up the random numbers that choose() would, but leaves the token to assume(). The logits may be any floats, and
  // fewer than `vocabulary_size`. There are no candidates if one is NaN or plus infinity, or if all are banned.
  Preview preview(std::span<const float> logits, size_t vocabulary_size);
  void assume(TokenId token) { history_.push_back(token); }

 private:
  struct Candidate {
    float logit;
    TokenId token;
    // The unnormalized probability, set by compute_weights().
    double weight = 0;
  };

  static bool likelier(const Candidate& left, const Candidate& right);
  std::span<const TokenId> recent(size_t window) const;

  std::span<float> writable_logits();
  void ban_and_bias(const TokenMask* allowed);
  void apply_penalties();
  void apply_dry();
  void reread_logits();

  void gather_likeliest(size_t count);
  void put_likeliest_first();
  void sort_candidates();
  size_t sort_further(size_t sorted);
  double compute_weights();
  void keep_top_k(size_t count);
  void keep_top_n_sigma();
  void keep_typical();
  void keep_top_p();
  void keep_min_p();
  void apply_xtc();
  void apply_temperature();
  void merge_prefixes();
  void keep_confident_infill();
  void apply(SamplerKind kind);

  const Candidate& draw();
  size_t mirostat_count();
  TokenId draw_with_mirostat();
  bool run_chain(const TokenMask* allowed);
  std::optional<TokenId> run_samplers(const TokenMask* allowed);
  Preview preview_draw();
  template <class Work>
  auto with_scratch(std::span<const float> logits, const Work& work);

  SamplingOptions options_;
  SamplerOrder chain_;  // the sampler chain, without the samplers that cannot change the result
  uint64_t random_state_;
  double mirostat_mu_;  // the limit on a candidate's surprise, in bits
  std::vector<TokenId> history_;

  // Scratch state for the token being sampled. The buffers are thread-local between calls, so an idle sampler holds no
  // vocabulary-sized memory.
  std::span<const float> logits_;      // the caller's, or adjusted_
  std::vector<float> adjusted_;        // [vocabulary]
  std::vector<Candidate> candidates_;  // the likeliest first, the rest unordered; empty until a sampler needs them
  double divisor_ = 1;                 // the product of the temperatures so far; 0 after a greedy pick
};

}  // namespace samovar
