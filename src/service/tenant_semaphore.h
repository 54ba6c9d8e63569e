// Lets only a few of each tenant's threads do costly work at once, in the order in which they came. The system shares
// the cores between threads, so a tenant with many connections would otherwise leave the engine next to none.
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
  explicit TenantSemaphore(size_t most_at_once) : most_at_once_(most_at_once) {}

  // Waits for the tenant's turn, with `wait` if there is one, and holds the turn until it ends.
  class Permit {
   public:
    Permit(TenantSemaphore& semaphore, TenantId tenant, const EventWait& wait = {});
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit();

   private:
    void leave();  // under the lock

    TenantSemaphore& semaphore_;
    std::list<Permit*>* line_;
    std::list<Permit*>::iterator place_;
    bool has_begun_;
    const WakeEvent* wakeup_ = nullptr;
    std::condition_variable has_news_;
  };

 private:
  size_t most_at_once_;
  std::mutex mutex_;
  std::map<TenantId, std::list<Permit*>> lines_;  // those whose turn has begun come first
};

}  // namespace samovar
