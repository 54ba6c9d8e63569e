// Chooses how many of a team's threads work. A thread that loses its core in the middle of a task stalls all the others
// for a time slice, so on a busy machine fewer threads are faster. The governor takes threads out while preemption
// costs more than a thread brings, and now and then tries one more. It has no clock and no thread of its own.
#pragma once

#include <chrono>
#include <cstddef>

namespace samovar {

class ThreadGovernor {
 public:
  using Duration = std::chrono::nanoseconds;
  using Time = std::chrono::steady_clock::time_point;

  // Several of the system's time slices, so that one preemption decides nothing.
  static constexpr Duration kWindowLength = std::chrono::milliseconds(24);
  static constexpr Duration kShortestPause = std::chrono::milliseconds(50);  // before a thread is tried again
  static constexpr Duration kLongestPause = std::chrono::seconds(1);

  // A stretch of the team's work.
  struct Window {
    Duration length{};
    Duration preempted{};  // summed over the threads
    Duration waited{};     // for each other; likewise
  };

  explicit ThreadGovernor(size_t most_threads) : most_threads_(most_threads), thread_count_(most_threads) {}

  size_t thread_count() const { return thread_count_; }

  // Takes note of a window that has ended now, in which thread_count() threads worked.
  void review(const Window& window, Time now);

 private:
  size_t surplus_threads(const Window& window) const;

  size_t most_threads_;
  size_t thread_count_;
  Duration pause_ = kShortestPause;
  Time next_trial_;
  bool is_on_trial_ = false;  // a thread has just been added
  bool is_settling_ = false;  // threads have just been taken out
};

}  // namespace samovar
