#include "engine/sampling/mask_workers.h"

#include <algorithm>
#include <system_error>

namespace samovar {
namespace {

constexpr size_t kMaxWorkersPerTenant = 2;

}  // namespace

MaskWorkers::~MaskWorkers() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  for (Worker& worker : workers_) {
    worker.wakeup.notify_one();
    worker.thread.join();
  }
}

std::future<bool> MaskWorkers::run(Origin origin, std::function<bool()> work) {
  Task task{origin, std::packaged_task<bool()>(std::move(work))};
  std::future<bool> result = task.work.get_future();
  const std::lock_guard lock(mutex_);
  Worker& worker = worker_for(origin);
  worker.tasks.push_back(std::move(task));
  worker.wakeup.notify_one();
  return result;
}

void MaskWorkers::cancel(RequestId request) {
  const std::lock_guard lock(mutex_);
  for (Worker& worker : workers_) {
    worker.tasks.remove_if(
        [&](const Task& task) { return task.origin.request == request && &task != &worker.tasks.front(); });
  }
}

MaskWorkers::Worker& MaskWorkers::worker_for(Origin origin) {
  const auto is_of_same_prompt = [&](const Task& task) { return task.origin.first_choice == origin.first_choice; };
  Worker* idle = nullptr;
  Worker* least_busy = nullptr;  // among the tenant's workers
  size_t count = 0;
  for (Worker& worker : workers_) {
    if (worker.tasks.empty()) {
      idle = &worker;
    } else if (worker.tasks.front().origin.tenant == origin.tenant) {
      if (std::ranges::any_of(worker.tasks, is_of_same_prompt)) return worker;
      if (least_busy == nullptr || worker.tasks.size() < least_busy->tasks.size()) least_busy = &worker;
      ++count;
    }
  }
  if (least_busy != nullptr && count >= kMaxWorkersPerTenant) return *least_busy;
  return idle != nullptr ? *idle : start_worker();
}

MaskWorkers::Worker& MaskWorkers::start_worker() {
  std::list<Worker> started(1);
  Worker& worker = started.front();
  try {
    worker.thread = std::thread([this, &worker] { serve(worker); });
  } catch (const std::system_error&) {
    throw std::bad_alloc();
  }
  workers_.splice(workers_.end(), started);
  return worker;
}

void MaskWorkers::serve(Worker& worker) {
  std::unique_lock lock(mutex_);
  for (;;) {
    worker.wakeup.wait(lock, [&] { return is_stopping_ || !worker.tasks.empty(); });
    if (is_stopping_) return;
    std::packaged_task<bool()> work = std::move(worker.tasks.front().work);
    lock.unlock();
    work();
    work = {};  // the task may be the last owner of a large grammar state; free that outside the lock
    lock.lock();
    worker.tasks.pop_front();
  }
}

}  // namespace samovar
