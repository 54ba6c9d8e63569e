// A first-come, first-served semaphore for each tenant, which limits how many of its threads do costly work at once.
// The operating system shares the cores between threads, so a tenant with many connections could otherwise starve the
// engine.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "base/descriptor.h"
#include "base/ids.h"
#include "base/platform.h"

namespace samovar {

class TenantSemaphore {
 public:
  TenantSemaphore() : TenantSemaphore(std::max<size_t>(usable_core_count() / 4, 2)) {}
  explicit TenantSemaphore(size_t max_permits) : max_permits_(max_permits) {}

  // The constructor blocks until the permit is granted, using `wait` if there is one. The destructor releases it.
  class Permit {
   public:
    Permit(TenantSemaphore& semaphore, TenantId tenant, const EventWait& wait = {});
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit();

   private:
    void leave();  // under the lock

    TenantSemaphore& semaphore_;
    std::list<Permit*>* queue_;
    std::list<Permit*>::iterator position_;
    bool is_granted_;
    const WakeEvent* wakeup_ = nullptr;
    std::condition_variable granted_;
  };

 private:
  size_t max_permits_;
  std::mutex mutex_;
  std::map<TenantId, std::list<Permit*>> queues_;  // in each queue, the granted permits come first
};

}  // namespace samovar
