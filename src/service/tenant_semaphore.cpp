#include "service/tenant_semaphore.h"

#include <optional>

namespace samovar {

TenantSemaphore::Permit::Permit(TenantSemaphore& semaphore, TenantId tenant, const EventWait& wait)
    : semaphore_(semaphore) {
  std::unique_lock lock(semaphore.mutex_);
  line_ = &semaphore.lines_[tenant];
  has_begun_ = line_->size() < semaphore.most_at_once_;
  std::optional<WakeEvent> wakeup;
  if (!has_begun_ && wait) wakeup_ = &wakeup.emplace();
  place_ = line_->insert(line_->end(), this);
  if (!wakeup) {
    has_news_.wait(lock, [this] { return has_begun_; });
    return;
  }
  lock.unlock();
  try {
    wait(*wakeup);
    lock.lock();  // until whoever has rung the bell is done with it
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
  line_->erase(place_);
  if (!has_begun_ || line_->size() < semaphore_.most_at_once_) return;
  Permit& next = **std::next(line_->begin(), semaphore_.most_at_once_ - 1);
  next.has_begun_ = true;
  if (next.wakeup_ != nullptr) next.wakeup_->set();
  next.has_news_.notify_one();
}

}  // namespace samovar
