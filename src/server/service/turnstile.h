// Lets only a few of each tenant's threads do costly work at once, in the order in which they came. The system shares
// the cores between threads, so a tenant with many connections would otherwise leave the engine next to none.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include "base/ids.h"
#include "base/platform.h"

namespace samovar::server {

class Turnstile {
 public:
  Turnstile() : Turnstile(std::max<size_t>(usable_core_count() / 4, 2)) {}
  explicit Turnstile(size_t most_at_once) : most_at_once_(most_at_once) {}

  // Waits for the tenant's turn, and holds it until it ends.
  class Turn {
   public:
    Turn(Turnstile& turnstile, TenantId tenant);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Turnstile& turnstile_;
    TenantId tenant_;
  };

 private:
  struct Line {
    size_t arrived = 0;
    size_t left = 0;
    std::condition_variable has_moved;
  };

  size_t most_at_once_;
  std::mutex mutex_;
  std::map<TenantId, Line> lines_;
};

}  // namespace samovar::server
