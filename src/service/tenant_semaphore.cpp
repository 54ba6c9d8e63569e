#include "service/tenant_semaphore.h"

#include <optional>

namespace samovar {

TenantSemaphore::Permit::Permit(TenantSemaphore& semaphore, TenantId tenant, const EventWait& wait)
    : semaphore_(semaphore) {
  std::unique_lock lock(semaphore.mutex_);
  queue_ = &semaphore.queues_[tenant];
  is_granted_ = queue_->size() < semaphore.max_permits_;
  std::optional<WakeEvent> wakeup;
  if (!is_granted_ && wait) wakeup_ = &wakeup.emplace();
  position_ = queue_->insert(queue_->end(), this);
  if (!wakeup) {
    granted_.wait(lock, [this] { return is_granted_; });
    return;
  }
  lock.unlock();
  try {
    wait(*wakeup);
    lock.lock();  // the thread that set the event holds the lock until it is done with it
  } catch (...) {
    lock.lock();
    leave();
    throw;
  }
}

TenantSemaphore::Permit::~Permit() {
  const std::lock_guard lock(semaphore_.mutex_);
  leave();
}

void TenantSemaphore::Permit::leave() {
  queue_->erase(position_);
  if (!is_granted_ || queue_->size() < semaphore_.max_permits_) return;
  Permit& next = **std::next(queue_->begin(), semaphore_.max_permits_ - 1);
  next.is_granted_ = true;
  if (next.wakeup_ != nullptr) next.wakeup_->set();
  next.granted_.notify_one();
}

}  // namespace samovar
