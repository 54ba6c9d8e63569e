// Threads that work out token masks, so that no step waits long for a grammar.
//
// Tenants never share a thread that has work, so one's costly grammar delays no other's masks. A tenant gets two
// threads at most, and the choices of one prompt get one, which bounds the cores that they take from the model.
#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "base/ids.h"

namespace samovar {

class MaskWorkers {
 public:
  struct Origin {
    TenantId tenant;
    RequestId first_choice;
    RequestId request;
  };

  MaskWorkers() = default;
  MaskWorkers(const MaskWorkers&) = delete;
  MaskWorkers& operator=(const MaskWorkers&) = delete;
  ~MaskWorkers();  // waits for the work that has begun

  // Threads start as they are needed. Throws std::bad_alloc if the system refuses one.
  std::future<bool> run(Origin origin, std::function<bool()> work);

  // Drops the request's work, unless it has begun.
  void cancel(RequestId request);

 private:
  struct Task {
    Origin origin;
    std::packaged_task<bool()> work;
  };

  struct Worker {
    std::list<Task> tasks;  // of one tenant; the first stays here while it runs
    std::condition_variable has_news;
    std::thread thread;
  };

  Worker& worker_for(Origin origin);
  Worker& start_worker();
  void serve(Worker& worker);

  std::mutex mutex_;
  std::list<Worker> workers_;
  bool stops_ = false;
};

}  // namespace samovar
