// A budget for the heap memory that requests hold, as opposed to the KV cache. A request waits for its reservation only
// while it holds none, so waiting cannot deadlock. No tenant can take the whole budget. A small request can overtake a
// large one that waits, but cannot starve it. Any thread may use a budget.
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

  // The most that a request may reserve on an estimate. Two tenants can each hold this much, with room left for small
  // requests.
  size_t largest_estimate() const;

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
  bool admits(const Reservation& requester, size_t bytes) const;
  bool may_overtake(const Reservation& waiter, size_t more, bool is_small) const;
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

// One request's share of the budget, initially empty. After the constructor, only await() allocates or throws.
class Reservation {
 public:
  Reservation(std::shared_ptr<MemoryBudget> budget, TenantId tenant);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  size_t largest() const { return budget_->largest(); }
  size_t bytes() const;

  // Releases what it holds, and waits for `bytes`. Throws a `too_large` RequestError for more than largest().
  void await(size_t bytes, const EventWait& wait);

  // Neither waits, and each returns whether the reservation now holds at least `bytes`. try_reserve() is for work that
  // can be retried later. try_overdraw() is for work that cannot: it goes ahead of all waiters, and may use a margin
  // that is kept for such overdrafts.
  bool try_reserve(size_t bytes);
  bool try_overdraw(size_t bytes);

  void shrink_to(size_t bytes);

 private:
  friend class MemoryBudget;

  const std::shared_ptr<MemoryBudget> budget_;

  // These are under the budget's lock.
  size_t* held_by_tenant_;
  size_t arrival_;
  std::list<Reservation*>::iterator position_;
  size_t bytes_ = 0;
  size_t awaited_ = 0;
  const WakeEvent* wakeup_ = nullptr;  // while it waits
};

}  // namespace samovar
