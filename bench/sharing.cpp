// Measures what it costs a sequence to share an engine with others.
//
//   build/bench_sharing MODEL
//
// The first test runs one sequence in an empty page pool, and in a pool that others have filled. There each new page
// takes an eviction, and is far in memory from the previous one. The second prefills four prompts one after another,
// and all at once.
#include <fmt/format.h>

#include "timed_engine.h"

namespace samovar {
namespace {

constexpr size_t kPromptTokens = 4096;
constexpr size_t kDecodeTokens = 512;
constexpr size_t kContext = kPromptTokens + kDecodeTokens;
constexpr size_t kAtOnce = 4;
constexpr size_t kOtherPrompt = 100;  // tokens in each prompt that fills the pool

void fill_pool(TimedEngine& engine) {
  for (size_t pages = 0; pages < engine.page_count(); pages += pages_for(kOtherPrompt)) {
    engine.submit(engine.random_tokens(kOtherPrompt));
  }
  run_interleaved({&engine});
  engine.take_rate(0);
}

void compare(std::string_view label, TimedEngine& first, TimedEngine& second, size_t tokens) {
  run_interleaved({&first, &second});
  const double before = first.take_rate(tokens);
  const double after = second.take_rate(tokens);
  fmt::print("{:48} {:7.1f} {:7.1f} {:+6.1f}%\n", label, before, after, 100 * (after / before - 1));
}

void measure_full_pool(const Model& model) {
  TimedEngine alone(model);
  TimedEngine crowded(model);
  fill_pool(crowded);
  const std::vector<TokenId> prompt = crowded.random_tokens(kPromptTokens);
  for (TimedEngine* side : {&alone, &crowded}) side->submit(prompt);
  compare("Prefill, in an empty pool and in a full one", alone, crowded, kPromptTokens);
  for (TimedEngine* side : {&alone, &crowded}) side->submit(prompt, kDecodeTokens);
  compare("Decode after it", alone, crowded, kDecodeTokens);
}

void measure_prompts_at_once(const Model& one_at_a_time, const Model& parallel) {
  TimedEngine in_turn(one_at_a_time);
  TimedEngine at_once(parallel);
  for (size_t i = 0; i < kAtOnce; ++i) {
    for (TimedEngine* side : {&in_turn, &at_once}) side->submit(side->random_tokens(kPromptTokens));
  }
  compare("Four prompts, one at a time and all at once", in_turn, at_once, kAtOnce * kPromptTokens);
}

}  // namespace
}  // namespace samovar

int main(int count, char** words) {
  using namespace samovar;
  try {
    if (count != 2) fail("Usage: bench_sharing MODEL");
    const MemoryOptions memory{.context = kContext, .max_contexts = kAtOnce};
    const Model one_at_a_time(words[1], {.memory = memory, .speculation = {}});
    const Model parallel(words[1], {.memory = memory, .parallel = kAtOnce, .speculation = {}});
    fmt::print("Tokens a second, with prompts of {} tokens\n", kPromptTokens);
    measure_full_pool(parallel);
    measure_prompts_at_once(one_at_a_time, parallel);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
