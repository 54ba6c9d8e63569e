// Memory that requests share. A request waits for its part while it holds none, so waiting cannot deadlock. No tenant
// can take all of it, a small request can pass a large one that waits, and the large one still gets its turn.
// Any thread may use it.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "base/descriptor.h"
#include "base/ids.h"
#include "runtime/request_error.h"

namespace samovar {

RequestError needs_too_much_memory(size_t largest);

class Reservation;

class MemoryBudget {
 public:
  explicit MemoryBudget(size_t capacity);

  // The most that one reservation can hold.
  size_t largest() const;

  // The most for what a request only may come to need. Two tenants can hold so much each, with room for small ones.
  size_t largest_guess() const;

  struct Status {
    size_t held_bytes;
    size_t waiting_requests;
  };
  Status status();
  size_t count_reservations(TenantId tenant);

 private:
  friend class Reservation;

  size_t sixteenths(size_t count) const { return count * sixteenth_; }

  // These are under the lock.
  bool admits(const Reservation& asker, size_t bytes) const;
  bool lets_pass(const Reservation& waiter, size_t more, bool is_small) const;
  void set(Reservation& reservation, size_t bytes);
  void wake_waiters();

  const size_t sixteenth_;
  std::mutex mutex_;
  std::list<Reservation*> reservations_;  // the oldest first
  std::map<TenantId, size_t> held_by_;
  size_t held_ = 0;
  size_t waiter_count_ = 0;
  size_t arrivals_ = 0;
};

// One request's part. It begins empty. Only await() allocates or throws.
class Reservation {
 public:
  Reservation(std::shared_ptr<MemoryBudget> budget, TenantId tenant);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  size_t largest() const { return budget_->largest(); }
  size_t bytes() const;

  // Gives up what it holds, and waits for so much. Throws a 413 for more than largest().
  void await(size_t bytes, const EventWait& wait);

  // Each returns whether it now holds at least so much. The first is for work that can be done again later. The second
  // is for work that cannot: it goes before those who wait, and may take a margin that is kept for it.
  bool try_reserve(size_t bytes);
  bool try_overdraw(size_t bytes);

  void shrink_to(size_t bytes);

 private:
  friend class MemoryBudget;

  const std::shared_ptr<MemoryBudget> budget_;

  // These are under the budget's lock.
  size_t* held_by_tenant_;
  size_t arrival_;
  std::list<Reservation*>::iterator place_;
  size_t bytes_ = 0;
  size_t awaited_ = 0;
  const WakeEvent* wakeup_ = nullptr;  // while it waits
};

}  // namespace samovar
