// A fixed set of threads that run one job together and meet at barriers inside it. A waiting member spins briefly, so
// that meetings are cheap, and then sleeps, so that an idle team uses no CPU.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/memory.h"

namespace samovar {

class ThreadTeam {
 public:
  explicit ThreadTeam(size_t size);
  ~ThreadTeam();

  size_t size() const { return shares_.size(); }

  // Calls job(member) on every member, with the caller as member 0, and returns when all have. It must not throw.
  void run(const std::function<void(size_t member)>& job);

  // Calls work(member, task) once for each task. It must not throw.
  void for_each(size_t task_count, const std::function<void(size_t member, size_t task)>& work);

  // Inside a job: waits for all members. The last to arrive calls `alone` before any goes on.
  template <class Alone>
  void meet(Alone alone) {
    const uint32_t meeting = meetings_.load(std::memory_order_relaxed);
    if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 < size()) return await_end_of(meeting);
    alone();
    end_meeting();
  }

  // Divides tasks into one run for each member, so that each reads memory in order. Call it while alone.
  void deal(size_t task_count);

  // Calls work(task) for the member's own run, and then for what the others have not begun.
  template <class Work>
  void work_off(size_t member, Work work) {
    for (size_t turn = 0; turn < size(); ++turn) {
      Share& share = shares_[(member + turn) % size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const size_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) work(task);
      }
    }
  }

 private:
  struct alignas(2 * kCacheLine) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  void serve(size_t member);
  void stop();
  void end_meeting();
  void await_end_of(uint32_t meeting);

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  const std::function<void(size_t)>* job_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(2 * kCacheLine) std::atomic<size_t> arrived_ = 0;
  alignas(2 * kCacheLine) std::atomic<uint32_t> meetings_ = 0;
  std::atomic<size_t> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace samovar
