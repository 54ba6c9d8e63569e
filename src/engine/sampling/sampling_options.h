// A request's sampling parameters. The samplers, their names and their default order are llama.cpp's.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace samovar {

class Checkpoint;

enum class SamplerKind { penalties, dry, top_n_sigma, top_k, typical_p, top_p, min_p, xtc, temperature, infill };

using SamplerOrder = std::vector<SamplerKind>;

SamplerOrder default_sampler_order();
std::string_view name_of(SamplerKind kind);

// Parse a sampler chain from names such as "top_k" and "min-p", or from letters as in "kpmt". Both throw for an unknown
// sampler. They skip tail-free and adaptive-p sampling, which clients list by default and which do nothing without a
// parameter.
SamplerOrder samplers_from_names(std::span<const std::string> names);
SamplerOrder samplers_from_letters(std::string_view letters);

// "Don't repeat yourself": a token that would lengthen a repeat of n tokens loses multiplier * base^(n - allowed).
struct DryOptions {
  float multiplier = 0;
  float base = 1.75F;
  size_t allowed_length = 2;
  size_t window = 64;                     // how many recent tokens are searched for repeats
  std::function<bool(TokenId)> is_break;  // sequence breakers: no repeat extends across these tokens
};

// Cuts the candidates so that the surprise of the chosen tokens stays near a target.
struct MirostatOptions {
  size_t version = 0;  // 1 or 2, or 0 for off; when on, temperature is the only other sampler
  float tau = 5;       // the target, in bits
  float eta = 0.1F;    // the learning rate
};

// What the infill sampler knows of the vocabulary.
struct InfillVocabulary {
  std::function<std::optional<std::string_view>(TokenId)> text_of;  // nothing for a token that ends the text
  std::optional<TokenId> end;
};

struct SamplingOptions {
  float temperature = 0.8F;  // 0 or less takes the likeliest token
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
  float top_n_sigma = -1;       // keeps the logits within this many standard deviations of the top; 0 or less for all
  float dynatemp_range = 0;     // the temperature moves this far up and down,
  float dynatemp_exponent = 1;  // with this power of the candidates' relative entropy
  size_t min_keep = 0;          // the fewest candidates that typical-p, top-p, min-p and XTC leave
  MirostatOptions mirostat;
  InfillVocabulary infill;
  SamplerOrder order = default_sampler_order();  // a sampler that is not listed does not run

  // The defaults, with what the model's makers recommend in generation_config.json or in GGUF metadata.
  static SamplingOptions recommended_for(const Checkpoint& checkpoint, size_t vocabulary_size);

  // Throws if a value is out of range.
  void check(size_t vocabulary_size) const;
};

}  // namespace samovar
