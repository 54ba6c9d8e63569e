// Measures what sharing an engine costs.
//
//   build/bench_sharing MODEL
//
// First one sequence, in a pool of its own and in a pool that others have filled, where each page that it takes is an
// eviction and lies far from its last. Then one long prompt against four at once. The two sides of each comparison
// take turns step by step, so that the machine's own swings hit them alike.
#include <fmt/format.h>

#include <array>
#include <chrono>
#include <random>

#include "engine/model.h"

namespace samovar {
namespace {

constexpr size_t kPrompt = 4096;
constexpr size_t kGeneration = 512;
constexpr size_t kContext = kPrompt + kGeneration;
constexpr size_t kAtOnce = 4;
constexpr size_t kOtherPrompt = 100;  // of the sequences that fill the pool

// An engine with a stopwatch.
class Side {
 public:
  explicit Side(const Model& model) : vocabulary_(model.plan().vocabulary_size()), engine_(model.start()) {}

  std::vector<TokenId> random_tokens(size_t count) {
    std::vector<TokenId> tokens(count);
    for (TokenId& token : tokens) token = id_at<TokenId>(random_() % vocabulary_);
    return tokens;
  }

  void submit(std::vector<TokenId> prompt, size_t generation = 0) {
    engine_.submit({.prompt = std::move(prompt), .max_tokens = generation, .sampling = {.temperature = 0}});
  }

  // Returns false if there was nothing to do.
  bool step() {
    if (engine_.is_idle()) return false;
    const auto start = std::chrono::steady_clock::now();
    for (const Outcome& outcome : engine_.step()) {
      if (outcome.ending == Ending::failed) throw Error(outcome.error);
    }
    time_ += std::chrono::steady_clock::now() - start;
    return true;
  }

  void fill_pool() {
    for (size_t pages = 0; pages < engine_.limits().pages; pages += pages_for(kOtherPrompt)) {
      submit(random_tokens(kOtherPrompt));
    }
    while (step()) time_ = {};
  }

  // Tokens a second, since the last call.
  double take_rate(size_t tokens) { return static_cast<double>(tokens) / std::exchange(time_, {}).count(); }

 private:
  size_t vocabulary_;
  Engine engine_;
  std::mt19937 random_;
  std::chrono::duration<double> time_{};
};

void compare(std::string_view label, Side& first, Side& second, size_t tokens) {
  for (bool busy = true; busy;) {
    busy = first.step();
    busy = second.step() || busy;
  }
  const double before = first.take_rate(tokens);
  const double after = second.take_rate(tokens);
  fmt::print("{:48} {:7.1f} {:7.1f} {:+6.1f}%\n", label, before, after, 100 * (after / before - 1));
}

void measure_full_pool(const Model& model) {
  Side alone(model);
  Side crowded(model);
  crowded.fill_pool();
  const std::vector<TokenId> prompt = crowded.random_tokens(kPrompt);
  for (Side* side : {&alone, &crowded}) side->submit(prompt);
  compare("Prompt, in an empty pool and in a full one", alone, crowded, kPrompt);
  for (Side* side : {&alone, &crowded}) side->submit(prompt, kGeneration);
  compare("Generation after it", alone, crowded, kGeneration);
}

void measure_prompts_at_once(const Model& one_at_a_time, const Model& parallel) {
  Side in_turn(one_at_a_time);
  Side at_once(parallel);
  for (size_t i = 0; i < kAtOnce; ++i) {
    for (Side* side : {&in_turn, &at_once}) side->submit(side->random_tokens(kPrompt));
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
