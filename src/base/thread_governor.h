// Chooses how many of a ThreadTeam's threads are active. A thread that the OS preempts in the middle of a task stalls
// all the others for a time slice, so on a busy machine fewer threads are faster. The governor removes threads while
// preemption costs more than a thread contributes, and tries adding one back with exponential backoff. It has no clock
// and no thread of its own.
#pragma once

#include <chrono>
#include <cstddef>

namespace samovar {

class ThreadGovernor {
 public:
  using Duration = std::chrono::nanoseconds;
  using Time = std::chrono::steady_clock::time_point;

  // Several OS time slices, so that a single preemption does not decide anything.
  static constexpr Duration kWindowLength = std::chrono::milliseconds(24);
  static constexpr Duration kShortestBackoff = std::chrono::milliseconds(50);  // before trying one more thread
  static constexpr Duration kLongestBackoff = std::chrono::seconds(1);

  // Measurements over a period of the team's work.
  struct Window {
    Duration length{};
    Duration preempted{};  // summed over the threads
    Duration waited{};     // for each other, also summed over the threads
  };

  explicit ThreadGovernor(size_t max_threads) : max_threads_(max_threads), thread_count_(max_threads) {}

  size_t thread_count() const { return thread_count_; }

  // Updates thread_count() from a window that ended at `now`, in which that many threads were active.
  void update(const Window& window, Time now);

 private:
  size_t surplus_threads(const Window& window) const;

  size_t max_threads_;
  size_t thread_count_;
  Duration backoff_ = kShortestBackoff;
  Time next_trial_;
  bool is_on_trial_ = false;  // a thread has just been added
  bool is_settling_ = false;  // threads have just been removed
};

}  // namespace samovar
