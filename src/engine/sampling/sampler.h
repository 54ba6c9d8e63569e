// Chooses the next token from a row of logits: the mask and the bias first, then the samplers in the order that the
// options give, and a draw. The same seed and logits give the same tokens on every platform.
#pragma once

#include "engine/sampling/sampling_options.h"
#include "text/token_mask.h"

namespace samovar {

bool all_finite(std::span<const float> logits);

class Sampler {
 public:
  // Each of a prompt's choices gets a seed of its own from the options' seed. The first gets that seed itself.
  Sampler(SamplingOptions options, std::span<const TokenId> prompt, size_t choice = 0);

  // The logits must be finite. The token counts for later penalties.
  TokenId choose(std::span<const float> logits) { return *choose_among(logits, nullptr); }

  // As if the model knew the allowed tokens only. Gives nothing if the bias bans them all.
  std::optional<TokenId> choose_among(std::span<const float> logits, const TokenMask* allowed);

 private:
  struct Candidate {
    float logit;
    TokenId token;
    double weight = 0;
  };

  static bool likelier(const Candidate& left, const Candidate& right);
  std::span<const TokenId> recent(size_t window) const;

  std::span<float> writable_logits();
  void ban_and_bias(const TokenMask* allowed);
  void penalize_recent();
  void penalize_repeats();
  void reread_logits();

  void gather_likeliest(size_t count);
  void put_likeliest_first();
  void sort_candidates();
  size_t sort_further(size_t sorted);
  double weigh();
  void keep_top_k(size_t count);
  void keep_top_n_sigma();
  void keep_typical();
  void keep_top_p();
  void keep_min_p();
  void exclude_top_choices();
  void apply_temperature();
  void merge_prefixes();
  void keep_confident_infill();
  void apply(SamplerKind kind);

  const Candidate& draw();
  size_t mirostat_count();
  TokenId draw_with_mirostat();
  std::optional<TokenId> run_samplers(const TokenMask* allowed);

  SamplingOptions options_;
  SamplerOrder steps_;  // those that can change the choice
  uint64_t random_state_;
  double mirostat_limit_;  // of a candidate's surprise: the paper's mu
  std::vector<TokenId> history_;

  // Of the token that is being chosen. The buffers are on loan from the thread, so an idle sampler holds none.
  std::span<const float> logits_;      // the caller's, or adjusted_
  std::vector<float> adjusted_;        // [vocabulary]
  std::vector<Candidate> candidates_;  // the likeliest first, and the others in any order; empty until the first cut
  double divisor_ = 1;                 // of all logits: the temperature so far, or 0 once the likeliest is taken
};

}  // namespace samovar
