#include "cache/disk/workers.h"

#include <algorithm>
#include <utility>

namespace samovar::disk {
namespace {

constexpr auto kNoTask = std::chrono::steady_clock::time_point::max();

}  // namespace

Workers::Workers(size_t count, std::function<void()> when_idle)
    : when_idle_(std::move(when_idle)), starts_(count, kNoTask) {
  for (size_t index = 0; index < count; ++index) threads_.emplace_back([this, index] { work(index); });
}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wakeup_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::add(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  wakeup_.notify_one();
}

std::chrono::steady_clock::duration Workers::longest_wait() const {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  return now - std::min(now, std::ranges::min(starts_));
}

// The loop itself allocates nothing, since an exception here would end the process.
void Workers::work(size_t index) {
  for (std::unique_lock lock(mutex_);;) {
    wakeup_.wait_for(lock, std::chrono::seconds(1), [this] { return is_stopping_ || !tasks_.empty(); });
    if (is_stopping_) return;
    std::function<void()> task;
    if (!tasks_.empty()) {
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    starts_[index] = std::chrono::steady_clock::now();
    lock.unlock();
    try {
      if (task) {
        std::exchange(task, nullptr)();
      } else if (when_idle_) {
        when_idle_();
      }
    } catch (const std::bad_alloc&) {  // only the idle task can throw here, and it soon runs again
    }
    lock.lock();
    starts_[index] = kNoTask;
  }
}

}  // namespace samovar::disk
