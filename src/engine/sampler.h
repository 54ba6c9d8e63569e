// Chooses the next token from a row of logits. The steps and their order are llama.cpp's: bias, penalties, top-k,
// top-p, min-p, temperature, and a draw. The same seed and logits give the same tokens on every platform.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"

namespace samovar {

class Checkpoint;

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

  // The defaults, with what the model's makers recommend in generation_config.json or in GGUF metadata.
  static SamplingOptions recommended_for(const Checkpoint& checkpoint);

  // Throws for a value that means nothing.
  void check(size_t vocabulary_size) const;
};

bool all_finite(std::span<const float> logits);

class Sampler {
 public:
  Sampler(SamplingOptions options, std::span<const TokenId> prompt);

  // The logits must be finite. The token counts for later penalties.
  TokenId choose(std::span<const float> logits);

 private:
  struct Candidate {
    float logit;
    TokenId token;
    double weight = 0;
  };

  static bool likelier(const Candidate& left, const Candidate& right);
  std::span<const float> adjust(std::span<const float> logits);
  void keep_likeliest(std::span<const float> logits, size_t count);
  double weigh(float temperature);
  void keep_top_p();
  TokenId draw();

  SamplingOptions options_;
  uint64_t random_state_;
  std::vector<TokenId> history_;
  std::vector<float> adjusted_;
  std::vector<Candidate> candidates_;
};

}  // namespace samovar
