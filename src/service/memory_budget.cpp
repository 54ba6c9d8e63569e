#include "service/memory_budget.h"

#include <algorithm>
#include <utility>

#include "base/heap.h"

namespace samovar {
namespace {

// Limits, in sixteenths of the capacity. Each leaves a margin for the kind of request that the next one covers.
constexpr size_t kShareOfEstimate = 7;
constexpr size_t kShareOfOneRequest = 8;
constexpr size_t kShareOfTenant = 10;
constexpr size_t kShareOfTenantWithSmall = 12;
constexpr size_t kShareOfTenantWithOverdrafts = 14;
constexpr size_t kShareOfAll = 15;
constexpr size_t kShareOfAllWithOverdrafts = 16;
constexpr size_t kShareOfOvertakers = kShareOfTenant - kShareOfOneRequest;  // so that the largest waiter still fits

}  // namespace

RequestError needs_too_much_memory(size_t largest) {
  return {RequestError::Kind::too_large,
          fmt::format("The request needs more than the {} of memory that one may take. Send less, ask for fewer "
                      "choices, tokens or log probabilities, or raise --request-memory.",
                      format_bytes(largest))};
}

MemoryBudget::MemoryBudget(size_t capacity) : sixteenth_(round_up(capacity / 16, HeapLimit::kStep)) {}

size_t MemoryBudget::largest() const { return sixteenths(kShareOfOneRequest); }

size_t MemoryBudget::largest_estimate() const { return sixteenths(kShareOfEstimate); }

MemoryBudget::Status MemoryBudget::status() {
  const std::lock_guard lock(mutex_);
  return {held_, waiter_count_};
}

size_t MemoryBudget::count_reservations(TenantId tenant) {
  const std::lock_guard lock(mutex_);
  const auto held = held_by_.find(tenant);
  return held == held_by_.end() ? 0 : std::ranges::count(reservations_, &held->second, &Reservation::held_by_tenant_);
}

// Whether a younger request of the waiter's tenant may take `more` bytes ahead of it.
bool MemoryBudget::may_overtake(const Reservation& waiter, size_t more, bool is_small) const {
  size_t overtaking_bytes = more;
  for (auto younger = waiter.position_; younger != reservations_.end(); ++younger) {
    if ((*younger)->held_by_tenant_ == waiter.held_by_tenant_) overtaking_bytes += (*younger)->bytes_;
  }
  return overtaking_bytes <= sixteenths(kShareOfOvertakers) / (is_small ? 1 : 2);
}

bool MemoryBudget::admits(const Reservation& requester, size_t bytes) const {
  const size_t more = bytes - requester.bytes_;
  const size_t own = *requester.held_by_tenant_;
  const bool is_small = bytes <= sixteenths(1) / 2;
  if (bytes > largest() || held_ + more > sixteenths(kShareOfAll)) return false;
  if (own + more > sixteenths(is_small ? kShareOfTenantWithSmall : kShareOfTenant)) return false;
  if (waiter_count_ == 0) return true;

  bool has_checked_own = false;
  for (const Reservation* waiter : reservations_) {
    if (waiter->wakeup_ == nullptr || waiter == &requester) continue;
    if (waiter->held_by_tenant_ != requester.held_by_tenant_) {
      // The tenant that holds less goes first.
      const bool goes_first =
          std::pair(*waiter->held_by_tenant_, waiter->arrival_) < std::pair(own, requester.arrival_);
      if (goes_first && own + more > sixteenths(kShareOfOvertakers)) return false;
    } else if (waiter->arrival_ < requester.arrival_ && !std::exchange(has_checked_own, true)) {
      if (!may_overtake(*waiter, more, is_small)) return false;
    }
  }
  return true;
}

void MemoryBudget::set(Reservation& reservation, size_t bytes) {
  const size_t before = std::exchange(reservation.bytes_, bytes);
  held_ = held_ - before + bytes;
  *reservation.held_by_tenant_ = *reservation.held_by_tenant_ - before + bytes;
}

// Serving a waiter can unblock others that had to yield to it, so this repeats until a pass serves nobody.
void MemoryBudget::wake_waiters() {
  for (size_t before = 0; waiter_count_ > 0 && std::exchange(before, waiter_count_) != waiter_count_;) {
    for (Reservation* waiter : reservations_) {
      if (waiter->wakeup_ == nullptr || !admits(*waiter, waiter->awaited_)) continue;
      set(*waiter, waiter->awaited_);
      --waiter_count_;
      std::exchange(waiter->wakeup_, nullptr)->set();
    }
  }
}

Reservation::Reservation(std::shared_ptr<MemoryBudget> budget, TenantId tenant) : budget_(std::move(budget)) {
  const HeapLimit none;
  const std::lock_guard lock(budget_->mutex_);
  held_by_tenant_ = &budget_->held_by_[tenant];
  arrival_ = budget_->arrivals_++;
  position_ = budget_->reservations_.insert(budget_->reservations_.end(), this);
}

Reservation::~Reservation() {
  shrink_to(0);
  const std::lock_guard lock(budget_->mutex_);
  budget_->reservations_.erase(position_);
}

size_t Reservation::bytes() const {
  const std::lock_guard lock(budget_->mutex_);
  return bytes_;
}

void Reservation::await(size_t bytes, const EventWait& wait) {
  if (bytes > largest()) throw needs_too_much_memory(largest());
  shrink_to(0);
  if (try_reserve(bytes)) return;
  const WakeEvent wakeup;
  std::unique_lock lock(budget_->mutex_);
  awaited_ = bytes;
  wakeup_ = &wakeup;
  ++budget_->waiter_count_;
  budget_->wake_waiters();
  lock.unlock();
  try {
    wait(wakeup);
    lock.lock();  // the thread that set the event holds the lock until it is done with it
  } catch (...) {
    lock.lock();
    if (std::exchange(wakeup_, nullptr) != nullptr) --budget_->waiter_count_;
    budget_->wake_waiters();
    throw;
  }
}

bool Reservation::try_reserve(size_t bytes) {
  const std::lock_guard lock(budget_->mutex_);
  if (bytes > bytes_ && budget_->admits(*this, bytes)) budget_->set(*this, bytes);
  return bytes <= bytes_;
}

bool Reservation::try_overdraw(size_t bytes) {
  const std::lock_guard lock(budget_->mutex_);
  if (bytes <= bytes_) return true;
  const size_t more = bytes - bytes_;
  if (bytes > largest() || budget_->held_ + more > budget_->sixteenths(kShareOfAllWithOverdrafts) ||
      *held_by_tenant_ + more > budget_->sixteenths(kShareOfTenantWithOverdrafts)) {
    return false;
  }
  budget_->set(*this, bytes);
  return true;
}

void Reservation::shrink_to(size_t bytes) {
  const std::lock_guard lock(budget_->mutex_);
  if (bytes >= bytes_) return;
  budget_->set(*this, bytes);
  budget_->wake_waiters();
}

}  // namespace samovar
