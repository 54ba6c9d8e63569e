// Measures what sharing an engine costs.
//
//   build/bench_sharing MODEL
//
// First one sequence, in a pool of its own and in a pool that others have filled, where each page that it takes is an
// eviction and lies far from its last. Then one long prompt against four at once.
#include <fmt/format.h>

#include "timed_engine.h"

namespace samovar {
namespace {

constexpr size_t kPrompt = 4096;
constexpr size_t kGeneration = 512;
constexpr size_t kContext = kPrompt + kGeneration;
constexpr size_t kAtOnce = 4;
constexpr size_t kOtherPrompt = 100;  // of the sequences that fill the pool

void fill_pool(TimedEngine& engine) {
  for (size_t pages = 0; pages < engine.page_count(); pages += pages_for(kOtherPrompt)) {
    engine.submit(engine.random_tokens(kOtherPrompt));
  }
  run_in_turns({&engine});
  engine.take_rate(0);
}

void compare(std::string_view label, TimedEngine& first, TimedEngine& second, size_t tokens) {
  run_in_turns({&first, &second});
  const double before = first.take_rate(tokens);
  const double after = second.take_rate(tokens);
  fmt::print("{:48} {:7.1f} {:7.1f} {:+6.1f}%\n", label, before, after, 100 * (after / before - 1));
}

void measure_full_pool(const Model& model) {
  TimedEngine alone(model);
  TimedEngine crowded(model);
  fill_pool(crowded);
  const std::vector<TokenId> prompt = crowded.random_tokens(kPrompt);
  for (TimedEngine* side : {&alone, &crowded}) side->submit(prompt);
  compare("Prompt, in an empty pool and in a full one", alone, crowded, kPrompt);
  for (TimedEngine* side : {&alone, &crowded}) side->submit(prompt, kGeneration);
  compare("Generation after it", alone, crowded, kGeneration);
}

void measure_prompts_at_once(const Model& one_at_a_time, const Model& parallel) {
  TimedEngine in_turn(one_at_a_time);
  TimedEngine at_once(parallel);
  for (size_t i = 0; i < kAtOnce; ++i) {
    for (TimedEngine* side : {&in_turn, &at_once}) side->submit(side->random_tokens(kPrompt));
  }
  compare("Four prompts, one at a time and all at once", in_turn, at_once, kAtOnce * kPrompt);
}

}  // namespace
}  // namespace samovar

int main(int count, char** words) {
  using namespace samovar;
  try {
    if (count != 2) fail("Usage: bench_sharing MODEL");
    const MemoryOptions memory{.context = kContext, .most_contexts = kAtOnce};
    const Model one_at_a_time(words[1], {.memory = memory});
    const Model parallel(words[1], {.memory = memory, .parallel = kAtOnce});
    fmt::print("Tokens a second, with prompts of {} tokens\n", kPrompt);
    measure_full_pool(parallel);
    measure_prompts_at_once(one_at_a_time, parallel);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
