// An engine that times its own steps. run_interleaved() alternates the steps of several, so that noise from the machine
// affects them all equally.
#pragma once

#include <chrono>
#include <random>
#include <vector>

#include "runtime/model.h"

namespace samovar {

class TimedEngine {
 public:
  explicit TimedEngine(const Model& model) : vocabulary_(model.plan().vocabulary_size()), engine_(model.start()) {}

  std::vector<TokenId> random_tokens(size_t count) {
    std::vector<TokenId> tokens(count);
    for (TokenId& token : tokens) token = id_at<TokenId>(random_() % vocabulary_);
    return tokens;
  }

  void submit(std::vector<TokenId> prompt, size_t decode_tokens = 0) {
    engine_.submit({.prompt = std::move(prompt), .max_tokens = decode_tokens, .sampling = {.temperature = 0}});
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

  size_t page_count() const { return engine_.limits().pages; }

  // `tokens` divided by the seconds spent in steps since the last call.
  double take_rate(size_t tokens) { return static_cast<double>(tokens) / std::exchange(time_, {}).count(); }

 private:
  size_t vocabulary_;
  Engine engine_;
  std::mt19937 random_;
  std::chrono::duration<double> time_{};
};

inline void run_interleaved(const std::vector<TimedEngine*>& engines) {
  for (bool busy = true; busy;) {
    busy = false;
    for (TimedEngine* engine : engines) busy = engine->step() || busy;
  }
}

}  // namespace samovar
