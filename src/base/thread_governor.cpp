#include "base/thread_governor.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace samovar {
namespace {

// Both are measured in cores: thread-seconds per second.
constexpr double kLastThreadGain = 0.7;  // the last thread's gain; below 1, as memory bandwidth is shared
constexpr double kMinContention = 0.1;   // less preemption means no other program wants a core

}  // namespace

size_t ThreadGovernor::surplus_threads(const Window& window) const {
  const auto in_cores = [&](Duration time) { return std::chrono::duration<double>(time) / window.length; };
  const double preempted = in_cores(window.preempted);
  // Threads also wait for each other on an idle machine. Blame preemption for no more waiting than if all the other
  // threads had stalled for as long as it lasted.
  const double stalled = std::min(in_cores(window.waited), preempted * static_cast<double>(thread_count_ - 1));
  if (thread_count_ == 1 || preempted < kMinContention || preempted + stalled < kLastThreadGain) return 0;
  return std::clamp<size_t>(std::lround(preempted), 1, thread_count_ - 1);
}

void ThreadGovernor::update(const Window& window, Time now) {
  // Skip one window after removing threads: the OS takes a moment to move the remaining ones to the freed cores.
  if (std::exchange(is_settling_, false)) return;
  const bool was_on_trial = std::exchange(is_on_trial_, false);
  if (const size_t surplus = surplus_threads(window); surplus > 0) {
    thread_count_ -= surplus;
    is_settling_ = true;
    next_trial_ = now + backoff_;
    backoff_ = std::min(2 * backoff_, kLongestBackoff);
    return;
  }
  if (was_on_trial || thread_count_ == max_threads_) backoff_ = std::max(backoff_ / 2, kShortestBackoff);
  if (thread_count_ < max_threads_ && now >= next_trial_) {
    ++thread_count_;
    is_on_trial_ = true;
  }
}

}  // namespace samovar
