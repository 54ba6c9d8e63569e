#include "server/service/turnstile.h"

namespace samovar::server {

Turnstile::Turn::Turn(Turnstile& turnstile, TenantId tenant) : turnstile_(turnstile), tenant_(tenant) {
  std::unique_lock lock(turnstile.mutex_);
  Line& line = turnstile.lines_[tenant];
  const size_t ticket = line.arrived++;
  line.has_moved.wait(lock, [&] { return ticket < line.left + turnstile.most_at_once_; });
}

Turnstile::Turn::~Turn() {
  const std::lock_guard lock(turnstile_.mutex_);
  const auto line = turnstile_.lines_.find(tenant_);
  line->second.has_moved.notify_all();
  if (++line->second.left == line->second.arrived) turnstile_.lines_.erase(line);
}

}  // namespace samovar::server
