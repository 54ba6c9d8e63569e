// A thread pool for parallel loops that may last only microseconds. The caller works too, and a loop is over when its
// tasks are done: nobody waits for a thread that is asleep or has no core, unless that has begun a task. On a busy
// machine some members sit out, as the ThreadGovernor decides. An idle team uses no CPU.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/memory.h"
#include "base/thread_governor.h"

namespace samovar {

// One thread at a time may use it.
class ThreadTeam {
 public:
  using Work = std::function<void(size_t member, size_t task)>;

  explicit ThreadTeam(size_t size);
  ~ThreadTeam();

  size_t size() const { return shares_.size(); }

  // Calls work(member, task) once for each task. The caller is member 0, and no member runs two tasks at once. Each
  // takes a run of neighbouring tasks in order, and then what the others have not begun. If tasks throw, so does
  // this, once no task is running any more.
  void for_each(size_t task_count, const Work& work);

  // The same, for a job that is cut into size() parts. They need not run at the same time.
  void run(const std::function<void(size_t part)>& job);

 private:
  using Duration = ThreadGovernor::Duration;

  // The tasks that were dealt to one member. Its bounds lie in one word, so that a claim is valid even from a member
  // that has been away since an earlier loop.
  struct alignas(2 * kCacheLine) Share {
    std::atomic<uint64_t> end_and_next = 0;
  };

  // Lets threads wait for a condition on atomics. While none of them sleeps, notifying costs one load.
  class alignas(2 * kCacheLine) Event {
   public:
    template <class Condition>
    Duration spin_until(Condition holds);
    template <class Condition>
    void sleep_until(Condition holds);
    void notify();

   private:
    std::atomic<bool> has_sleepers_ = false;
    std::mutex mutex_;
    std::condition_variable wake_;
  };

  void serve(size_t member);
  void stop();
  void deal(size_t task_count);
  void work_off(size_t member);
  void note_delays(Duration waited);
  void govern(ThreadGovernor::Time loop_start);

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;

  // The caller writes these, and waiting members watch them.
  alignas(2 * kCacheLine) std::atomic<uint64_t> loop_count_ = 0;
  std::atomic<size_t> working_members_;  // those with higher numbers sit out
  std::atomic<bool> stopping_ = false;
  const Work* work_ = nullptr;  // only for a member that has claimed a task

  alignas(2 * kCacheLine) std::atomic<size_t> unfinished_tasks_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;  // of the first task that threw

  Event loop_begun_;
  Event loop_ended_;
  Event members_recalled_;

  // Of the governor's current window. The first two are in nanoseconds.
  std::atomic<int64_t> preempted_ = 0;
  std::atomic<int64_t> waited_ = 0;
  Duration window_length_{};
  ThreadGovernor governor_;
};

}  // namespace samovar
