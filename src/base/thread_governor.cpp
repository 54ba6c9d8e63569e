#include "base/thread_governor.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace samovar {
namespace {

// Both are in cores.
constexpr double kWorthOfLastThread = 0.7;  // less than one, since threads share the memory's bandwidth
constexpr double kLeastContention = 0.1;    // below this, no other program is after a core

}  // namespace

size_t ThreadGovernor::surplus_threads(const Window& window) const {
  const auto in_cores = [&](Duration time) { return std::chrono::duration<double>(time) / window.length; };
  const double preempted = in_cores(window.preempted);
  // Threads wait on a quiet machine too. Preemption explains at most that all others waited while it lasted.
  const double stalled = std::min(in_cores(window.waited), preempted * static_cast<double>(thread_count_ - 1));
  if (thread_count_ == 1 || preempted < kLeastContention || preempted + stalled < kWorthOfLastThread) return 0;
  return std::clamp<size_t>(std::lround(preempted), 1, thread_count_ - 1);
}

void ThreadGovernor::review(const Window& window, Time now) {
  // The system takes a moment to move the remaining threads to the cores that have come free.
  if (std::exchange(is_settling_, false)) return;
  const bool was_on_trial = std::exchange(is_on_trial_, false);
  if (const size_t surplus = surplus_threads(window); surplus > 0) {
    thread_count_ -= surplus;
    is_settling_ = true;
    next_trial_ = now + pause_;
    pause_ = std::min(2 * pause_, kLongestPause);
    return;
  }
  if (was_on_trial || thread_count_ == most_threads_) pause_ = std::max(pause_ / 2, kShortestPause);
  if (thread_count_ < most_threads_ && now >= next_trial_) {
    ++thread_count_;
    is_on_trial_ = true;
  }
}

}  // namespace samovar
