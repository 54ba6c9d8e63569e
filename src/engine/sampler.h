// Chooses the next token from a row of logits. The steps and their order are llama.cpp's: bias, penalties, DRY, top-k,
// typical, top-p, min-p, XTC, temperature, and a draw. The same seed and logits give the same tokens on every platform.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "text/token_mask.h"

namespace samovar {

class Checkpoint;

// "Don't repeat yourself": a token that would lengthen a repeat of n tokens loses multiplier * base^(n - allowed).
struct DryOptions {
  float multiplier = 0;
  float base = 1.75F;
  size_t allowed_length = 2;
  size_t window = 64;                     // the last tokens that it looks at
  std::function<bool(TokenId)> is_break;  // no repeat reaches across these tokens
};

struct SamplingOptions {
  float temperature = 0.8F;  // 0 takes the likeliest token
  size_t top_k = 40;         // 0 for all
  float top_p = 0.95F;
  float min_p = 0.05F;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  size_t penalty_window = 64;           // the last tokens that penalties look at
  std::map<TokenId, float> logit_bias;  // minus infinity bans a token
  std::optional<uint64_t> seed;         // without it, a random one
  float typical_p = 1;
  float xtc_probability = 0;   // how often the likeliest tokens are removed:
  float xtc_threshold = 0.1F;  // those above this probability, except the least likely of them
  DryOptions dry;

  // The defaults, with what the model's makers recommend in generation_config.json or in GGUF metadata.
  static SamplingOptions recommended_for(const Checkpoint& checkpoint, size_t vocabulary_size);

  // Throws for a value that means nothing.
  void check(size_t vocabulary_size) const;
};

bool all_finite(std::span<const float> logits);

class Sampler {
 public:
  Sampler(SamplingOptions options, std::span<const TokenId> prompt);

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
  std::span<const float> adjust(std::span<const float> logits, const TokenMask* allowed);
  std::span<const TokenId> recent(size_t window) const;
  void penalize_recent();
  void penalize_repeats();
  void keep_likeliest(std::span<const float> logits, size_t count);
  double weigh(float temperature);
  void keep_typical();
  void keep_top_p();
  void exclude_top_choices();
  TokenId draw();

  SamplingOptions options_;
  uint64_t random_state_;
  std::vector<TokenId> history_;
  std::vector<float> adjusted_;
  std::vector<Candidate> candidates_;
};

}  // namespace samovar
