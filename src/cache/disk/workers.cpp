#include "cache/disk/workers.h"

#include <utility>

#include "base/log.h"

namespace samovar::disk {

Workers::Workers(size_t count, std::function<void()> when_idle) : when_idle_(std::move(when_idle)) {
  while (threads_.size() < count) threads_.emplace_back([this] { work(); });
}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  has_news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::add(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  has_news_.notify_one();
}

std::chrono::steady_clock::duration Workers::longest_wait() const {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  return now - (starts_.empty() ? now : starts_.front());
}

void Workers::work() {
  for (std::unique_lock lock(mutex_);;) {
    has_news_.wait_for(lock, std::chrono::seconds(1), [this] { return stops_ || !tasks_.empty(); });
    if (stops_) return;
    std::function<void()> task = when_idle_;
    if (!tasks_.empty()) task = std::move(tasks_.front()), tasks_.pop_front();
    const auto start = starts_.insert(starts_.end(), std::chrono::steady_clock::now());
    lock.unlock();
    try {
      if (task) std::exchange(task, nullptr)();
    } catch (const std::bad_alloc&) {  // from the idle task, which has no future to take it, and soon runs again
      log_debug("The disk cache had no memory for its upkeep.");
    }
    lock.lock();
    starts_.erase(start);
  }
}

}  // namespace samovar::disk
