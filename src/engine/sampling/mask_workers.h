// Threads that compute token masks for constrained decoding, so that no step waits long for a grammar.
//
// A busy thread serves only one tenant, so one tenant's costly grammar never delays another's masks. A tenant gets at
// most two threads, and the choices of one prompt get one, which bounds the cores taken from the model.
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
    std::condition_variable wakeup;
    std::thread thread;
  };

  Worker& worker_for(Origin origin);
  Worker& start_worker();
  void serve(Worker& worker);

  std::mutex mutex_;
  std::list<Worker> workers_;
  bool is_stopping_ = false;
};

}  // namespace samovar
