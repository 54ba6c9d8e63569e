// A thread pool for disk I/O, so that the engine's thread never blocks on the disk. Tasks start in FIFO order.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace samovar::disk {

template <class Result>
bool is_ready(const std::future<Result>& future) {
  return future.valid() && future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

class Workers {
 public:
  // `when_idle` runs after each second without a task.
  explicit Workers(size_t count, std::function<void()> when_idle = {});
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  // Tasks that have not begun are dropped.
  ~Workers();

  // The task's captures are destroyed once it has run, even if the future lives on.
  template <class Task>
  auto run(Task task) {
    const auto own = std::make_shared<Task>(std::move(task));
    const auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>([&task = *own] { return task(); });
    auto future = packaged->get_future();
    add([own, packaged] { (*packaged)(); });
    return future;
  }

  // For how long the oldest of the running tasks has run.
  std::chrono::steady_clock::duration longest_wait() const;

 private:
  void add(std::function<void()> task);
  void work(size_t index);

  std::function<void()> when_idle_;
  mutable std::mutex mutex_;
  std::condition_variable wakeup_;
  std::deque<std::function<void()>> tasks_;
  // When each thread began its current task, or time_point::max() while it has none.
  std::vector<std::chrono::steady_clock::time_point> starts_;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace samovar::disk
