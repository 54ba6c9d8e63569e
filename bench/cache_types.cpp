// Measures prefill and decode speed for each KV cache type, after 4,096 tokens of context. Float weights are quantized
// to Q8_0.
//
//   build/bench_cache_types MODEL
#include <fmt/format.h>

#include <list>

#include "timed_engine.h"

namespace samovar {
namespace {

constexpr size_t kDepth = 4096;
constexpr size_t kPromptTokens = 512;
constexpr size_t kDecodeTokens = 64;
constexpr size_t kRounds = 3;

void measure(const char* path) {
  std::list<Model> models;
  std::list<TimedEngine> owned;
  std::vector<TimedEngine*> engines;
  for (const CacheType type : kCacheTypes) {
    const ModelOptions options{.quantize = BlockType::q8_0,
                               .cache = {.key_type = type, .value_type = type},
                               .memory = {.context = kDepth + kPromptTokens, .max_contexts = 1},
                               .speculation = {}};
    engines.push_back(&owned.emplace_back(models.emplace_back(path, options)));
  }
  const std::vector<TokenId> prefix = engines.front()->random_tokens(kDepth);
  const auto rates = [&](size_t rounds, size_t new_tokens, size_t decode_tokens) {
    for (size_t round = 0; round < rounds; ++round) {
      std::vector<TokenId> prompt = prefix;
      std::ranges::copy(engines.front()->random_tokens(new_tokens), std::back_inserter(prompt));
      for (TimedEngine* engine : engines) engine->submit(prompt, decode_tokens);
      run_interleaved(engines);
    }
    std::vector<double> result(engines.size());
    for (size_t i = 0; i < engines.size(); ++i)
      result[i] = engines[i]->take_rate(rounds * std::max(new_tokens, decode_tokens));
    return result;
  };
  rates(1, 1, 0);  // puts the prefix into the cache
  const std::vector<double> prefill_rates = rates(kRounds, kPromptTokens, 0);
  const std::vector<double> decode_rates = rates(kRounds, 1, kDecodeTokens);
  fmt::print("Tokens a second at depth {}, as prefill / decode\n", kDepth);
  for (size_t i = 0; i < engines.size(); ++i) {
    fmt::print("{:8} {:6.0f} / {:.1f}\n", name_of(kCacheTypes.at(i)), prefill_rates[i], decode_rates[i]);
  }
}

}  // namespace
}  // namespace samovar

int main(int count, char** words) {
  try {
    if (count != 2) samovar::fail("Usage: bench_cache_types MODEL");
    samovar::measure(words[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
