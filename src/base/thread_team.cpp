#include "base/thread_team.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "base/platform.h"
#include "base/preemption.h"
#include "base/remedy.h"
#include "base/transient_error.h"

namespace samovar {
namespace {

constexpr int kSpins = 512;                               // a few microseconds: the usual wait within a step
constexpr std::chrono::milliseconds kYieldingTime{2};     // the usual wait between two steps
constexpr std::chrono::microseconds kShortestStall{100};  // shorter waits are not caused by a preempted thread
constexpr uint64_t kTaskLimit = uint64_t{1} << 31;        // per loop; leaves room for increments past a range's end

constexpr uint64_t pack_range(uint64_t next, uint64_t end) { return end << 32 | next; }
constexpr size_t next_task(uint64_t range) { return range & UINT32_MAX; }
constexpr bool has_task(uint64_t range) { return next_task(range) < range >> 32; }

}  // namespace

// Spins, then yields, and finally sleeps. Returns the time spent yielding and sleeping.
template <class Condition>
ThreadTeam::Duration ThreadTeam::Event::spin_until(Condition holds) {
  for (int spin = 0; spin < kSpins; ++spin) {
    if (holds()) return {};
    cpu_relax();
  }
  const auto start = std::chrono::steady_clock::now();
  for (Duration waited{}; waited < kYieldingTime; waited = std::chrono::steady_clock::now() - start) {
    if (holds()) return std::chrono::steady_clock::now() - start;
    std::this_thread::yield();
  }
  sleep_until(holds);
  return std::chrono::steady_clock::now() - start;
}

// No wake-up is lost: a sleeper sets has_sleepers_ before it checks the condition, and the notifier makes the condition
// true before it reads has_sleepers_.
template <class Condition>
void ThreadTeam::Event::sleep_until(Condition holds) {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [&] {
    has_sleepers_ = true;
    return holds();
  });
}

void ThreadTeam::Event::notify() {
  if (!has_sleepers_) return;
  {
    const std::lock_guard lock(mutex_);
    has_sleepers_ = false;
  }
  wake_.notify_all();
}

ThreadTeam::ThreadTeam(ThreadPlacement placement)
    : placement_(std::move(placement)),
      shares_(placement_.members.size()),
      ranges_(shares_.size()),
      active_members_(size()),
      governor_(size()) {
  ensure(size() > 0, "a team has a member");
  const auto is_refused = [](const auto& member) {
    return !member.cpus.empty() && !ThreadBinding(member.cpus).holds();
  };
  if (std::ranges::any_of(placement_.members, is_refused))
    log_info("The system does not bind threads to cores, so it chooses their cores itself.");
  share_tasks(placement_.members, shares_);
  for (size_t member = 0; member < size(); ++member)
    stealing_orders_.push_back(stealing_order(placement_.members, member));
  try {
    for (size_t member = 1; member < size(); ++member) threads_.emplace_back([this, member] { worker_loop(member); });
  } catch (const std::system_error& error) {
    stop();
    fail_transient("Cannot start {} threads ({}). Lower {}.", size(), error.what(), remedy("-t", "'threads'"));
  } catch (...) {
    stop();
    throw;
  }
}

ThreadTeam::~ThreadTeam() { stop(); }

void ThreadTeam::stop() {
  stopping_ = true;
  loop_begun_.notify();
  members_unparked_.notify();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadTeam::worker_loop(size_t member) {
  const ThreadBinding binding(placement_.members[member].cpus);
  for (uint64_t last_loop = 0; !stopping_;) {
    const Duration waited = loop_begun_.spin_until([&] { return loop_count_ != last_loop || stopping_; });
    last_loop = loop_count_;
    if (member < active_members_) {
      run_tasks(member);
      record_delays(waited);
    } else {
      members_unparked_.sleep_until([&] { return member < active_members_ || stopping_; });
    }
  }
}

void ThreadTeam::for_each(size_t task_count, const Work& work) {
  const ThreadGovernor::Time start = std::chrono::steady_clock::now();
  if (task_count <= 1 || governor_.thread_count() == 1) {
    for (size_t task = 0; task < task_count; ++task) work(0, task);
  } else {
    work_ = &work;
    assign_tasks(task_count);
    run_tasks(0);
    record_delays(loop_ended_.spin_until([this] { return unfinished_tasks_ == 0; }));
    if (has_failed_) {
      has_failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }
  update_governor(start);
}

void ThreadTeam::run(const std::function<void(size_t)>& job) {
  for_each(size(), [&job](size_t /*member*/, size_t part) { job(part); });
}

void ThreadTeam::assign_tasks(size_t task_count) {
  ensure(task_count < kTaskLimit, "a loop's tasks can be counted in half a word");
  unfinished_tasks_.store(task_count, std::memory_order_relaxed);
  if (shares_.size() != governor_.thread_count()) {
    shares_.resize(governor_.thread_count());
    share_tasks(placement_.members, shares_);
  }
  for (size_t member = 0; member < shares_.size(); ++member) {
    const uint64_t range = pack_range(shares_[member].first_task(task_count), shares_[member].end_task(task_count));
    ranges_[member].end_and_next.store(range, std::memory_order_release);
  }
  ++loop_count_;
  loop_begun_.notify();
}

// Runs the member's own tasks, and then steals from the other members. A loop cannot end until this member has reported
// its finished tasks, so every task claimed here belongs to the same loop.
void ThreadTeam::run_tasks(size_t member) {
  size_t done = 0;
  for (const size_t owner : stealing_orders_[member]) {
    std::atomic<uint64_t>& range = ranges_[owner].end_and_next;
    while (has_task(range.load(std::memory_order_relaxed))) {
      const uint64_t claim = range.fetch_add(1, std::memory_order_acquire);
      if (!has_task(claim)) break;
      try {
        (*work_)(member, next_task(claim));
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
      ++done;
    }
  }
  if (done > 0 && unfinished_tasks_.fetch_sub(done) == done) loop_ended_.notify();
}

void ThreadTeam::record_delays(Duration waited) {
  if (waited >= kShortestStall) waited_ += waited.count();
  if (const Duration preempted = take_preempted_time(); preempted.count() > 0) preempted_ += preempted.count();
}

// Only time inside loops counts towards a window. Otherwise idle time would look like work without contention.
void ThreadTeam::update_governor(ThreadGovernor::Time loop_start) {
  const ThreadGovernor::Time now = std::chrono::steady_clock::now();
  window_length_ += now - loop_start;
  if (window_length_ < ThreadGovernor::kWindowLength) return;
  governor_.update({std::exchange(window_length_, {}), Duration(preempted_.exchange(0)), Duration(waited_.exchange(0))},
                   now);
  if (active_members_.exchange(governor_.thread_count()) < governor_.thread_count()) members_unparked_.notify();
}

}  // namespace samovar
