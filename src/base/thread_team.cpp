#include "base/thread_team.h"

#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/platform.h"

namespace samovar {
namespace {

constexpr int kSpins = 512;                            // some microseconds: the usual wait inside a step
constexpr std::chrono::milliseconds kYieldingTime{2};  // the usual wait between two steps

}  // namespace

ThreadTeam::ThreadTeam(size_t size) : shares_(size) {
  ensure(size > 0, "a team has a member");
  try {
    for (size_t member = 1; member < size; ++member) threads_.emplace_back([this, member] { serve(member); });
  } catch (const std::system_error& error) {
    stop();
    fail("Cannot start {} threads ({}). Lower -t.", size, error.what());
  }
}

ThreadTeam::~ThreadTeam() { stop(); }

// The members wait at a meeting that the caller has not joined, so ending it sends them all home.
void ThreadTeam::stop() {
  stopping_ = true;
  end_meeting();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadTeam::serve(size_t member) {
  for (;;) {
    meet([] {});
    if (stopping_) return;
    (*job_)(member);
    meet([] {});
  }
}

void ThreadTeam::run(const std::function<void(size_t)>& job) {
  job_ = &job;
  meet([] {});
  job(0);
  meet([] {});
}

void ThreadTeam::for_each(size_t task_count, const std::function<void(size_t, size_t)>& work) {
  deal(task_count);
  run([&](size_t member) { work_off(member, [&](size_t task) { work(member, task); }); });
}

void ThreadTeam::deal(size_t task_count) {
  for (size_t member = 0; member < size(); ++member) {
    shares_[member].next.store(task_count * member / size(), std::memory_order_relaxed);
    shares_[member].end = task_count * (member + 1) / size();
  }
}

void ThreadTeam::end_meeting() {
  arrived_.store(0, std::memory_order_relaxed);
  ++meetings_;
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  wake_.notify_all();
}

void ThreadTeam::await_end_of(uint32_t meeting) {
  const auto over = [&] { return meetings_ != meeting || stopping_; };
  for (int spin = 0; spin < kSpins; ++spin) {
    if (over()) return;
    relax_core();
  }
  // Yielding lets a member that has lost its core catch up.
  const auto deadline = std::chrono::steady_clock::now() + kYieldingTime;
  while (std::chrono::steady_clock::now() < deadline) {
    if (over()) return;
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, over);
  --sleepers_;
}

}  // namespace samovar
