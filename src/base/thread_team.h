// A work-stealing thread pool for parallel-for loops that may last only microseconds. Its threads are called members,
// and the calling thread is one of them.
//
// There is no barrier: a loop ends when its tasks are done, so nobody waits for a sleeping or preempted member unless
// it has started a task. On a busy machine the ThreadGovernor parks some members. An idle team uses no CPU.
// A ThreadPlacement says where the members run, and how the tasks are shared among them at first.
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

#include "base/binding.h"
#include "base/memory.h"
#include "base/thread_governor.h"
#include "base/thread_placement.h"

namespace samovar {

// Only one thread at a time may call a team's functions.
class ThreadTeam {
 public:
  using Work = std::function<void(size_t member, size_t task)>;

  explicit ThreadTeam(ThreadPlacement placement);
  explicit ThreadTeam(size_t size) : ThreadTeam(ThreadPlacement{std::vector<ThreadPlacement::Member>(size)}) {}
  ~ThreadTeam();

  size_t size() const { return ranges_.size(); }
  const ThreadPlacement& placement() const { return placement_; }

  // The caller's thread is not the team's, so it goes to member 0's CPUs only while it keeps this.
  ThreadBinding bind_caller() const { return ThreadBinding(placement_.members.front().cpus); }

  // Calls work(member, task) once for each task. The caller is member 0, and no member runs two tasks at once. Each
  // member runs its own range of consecutive tasks in order, and then steals tasks that others have not started. If
  // tasks throw, the first exception is rethrown once no task is running.
  void for_each(size_t task_count, const Work& work);

  // Like for_each(), for a job that is split into size() parts. The parts need not run concurrently.
  void run(const std::function<void(size_t part)>& job);

 private:
  using Duration = ThreadGovernor::Duration;

  // The tasks assigned to one member: the end in the high 32 bits, and the next task in the low 32. With both in one
  // atomic word, a claim is valid even from a member that was preempted during an earlier loop.
  struct alignas(2 * kCacheLine) TaskRange {
    std::atomic<uint64_t> end_and_next = 0;
  };

  // Lets threads wait for a condition on atomics. While no thread is asleep, notify() costs one load.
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

  void worker_loop(size_t member);
  void stop();
  void assign_tasks(size_t task_count);
  void run_tasks(size_t member);
  void record_delays(Duration waited);
  void update_governor(ThreadGovernor::Time loop_start);

  ThreadPlacement placement_;
  std::vector<std::vector<size_t>> stealing_orders_;  // [member]
  std::vector<TaskShare> shares_;                     // of the members that are not parked
  std::vector<TaskRange> ranges_;
  std::vector<std::thread> threads_;

  // Written by the caller, and polled by waiting members.
  alignas(2 * kCacheLine) std::atomic<uint64_t> loop_count_ = 0;
  std::atomic<size_t> active_members_;  // members with this index or higher are parked
  std::atomic<bool> stopping_ = false;
  const Work* work_ = nullptr;  // valid only for a member that has claimed a task

  alignas(2 * kCacheLine) std::atomic<size_t> unfinished_tasks_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;  // from the first task that threw

  Event loop_begun_;
  Event loop_ended_;
  Event members_unparked_;

  // Measurements for the governor's current window. The first two are in nanoseconds.
  std::atomic<int64_t> preempted_ = 0;
  std::atomic<int64_t> waited_ = 0;
  Duration window_length_{};
  ThreadGovernor governor_;
};

}  // namespace samovar
