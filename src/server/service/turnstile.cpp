#include "server/service/turnstile.h"

#include <optional>

namespace samovar::server {

Turnstile::Turn::Turn(Turnstile& turnstile, TenantId tenant, const BellWait& wait) : turnstile_(turnstile) {
  std::unique_lock lock(turnstile.mutex_);
  line_ = &turnstile.lines_[tenant];
  has_begun_ = line_->size() < turnstile.most_at_once_;
  std::optional<Bell> bell;
  if (!has_begun_ && wait) bell_ = &bell.emplace();
  place_ = line_->insert(line_->end(), this);
  if (!bell) {
    has_news_.wait(lock, [this] { return has_begun_; });
    return;
  }
  lock.unlock();
  try {
    wait(*bell);
    lock.lock();  // until whoever has rung the bell is done with it
  } catch (...) {
    lock.lock();
    leave();
    throw;
  }
}

Turnstile::Turn::~Turn() {
  const std::lock_guard lock(turnstile_.mutex_);
  leave();
}

void Turnstile::Turn::leave() {
  line_->erase(place_);
  if (!has_begun_ || line_->size() < turnstile_.most_at_once_) return;
  Turn& next = **std::next(line_->begin(), turnstile_.most_at_once_ - 1);
  next.has_begun_ = true;
  if (next.bell_ != nullptr) next.bell_->ring();
  next.has_news_.notify_one();
}

}  // namespace samovar::server
