// Lets only a few of each tenant's threads do costly work at once, in the order in which they came. The system shares
// the cores between threads, so a tenant with many connections would otherwise leave the engine next to none.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "base/ids.h"
#include "base/platform.h"
#include "server/http/descriptor.h"

namespace samovar::server {

class Turnstile {
 public:
  Turnstile() : Turnstile(std::max<size_t>(usable_core_count() / 4, 2)) {}
  explicit Turnstile(size_t most_at_once) : most_at_once_(most_at_once) {}

  // Waits for the tenant's turn, with `wait` if there is one, and holds the turn until it ends.
  class Turn {
   public:
    Turn(Turnstile& turnstile, TenantId tenant, const BellWait& wait = {});
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    void leave();  // under the lock

    Turnstile& turnstile_;
    std::list<Turn*>* line_;
    std::list<Turn*>::iterator place_;
    bool has_begun_;
    const Bell* bell_ = nullptr;
    std::condition_variable has_news_;
  };

 private:
  size_t most_at_once_;
  std::mutex mutex_;
  std::map<TenantId, std::list<Turn*>> lines_;  // those whose turn has begun come first
};

}  // namespace samovar::server
