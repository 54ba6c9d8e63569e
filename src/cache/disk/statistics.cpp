#include "cache/disk/statistics.h"

#include "base/log.h"
#include "base/sizes.h"

namespace samovar::disk {

void Statistics::record(std::string_view event, const Label& label, std::vector<AuditLog::Field> fields) {
  fields.insert(fields.begin(), {{"tenant", label.tenant.name}, {"model", label.model}});
  audit_.record(event, fields);
}

bool Statistics::will_write(const Label& label, const char* kind, uint64_t tokens, uint64_t bytes) {
  if (can_audit()) record("write", label, {{"kind", kind}, {"tokens", tokens}, {"bytes", bytes}});
  return can_audit();
}

void Statistics::written(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  counts_.written.add(bytes);
}

void Statistics::dropped(uint64_t count, std::string_view cause) {
  if (count == 0) return;
  warn("dropped", fmt::format("Writes to the disk cache are being dropped. {}", cause));
  if (can_audit()) audit_.record("drop", {{"entries", count}, {"reason", std::string(cause)}});
  const std::lock_guard lock(mutex_);
  counts_.dropped += count;
}

void Statistics::restored(const Label& label, uint64_t tokens, uint64_t bytes) {
  record("restore", label, {{"tokens", tokens}, {"bytes", bytes}});
}

void Statistics::evicted(const Label& label, Amount amount, std::string_view reason) {
  log_debug("{} left the disk cache for its {}.", format_bytes(amount.bytes), reason);
  record("evict", label, {{"entries", amount.entries}, {"bytes", amount.bytes}, {"reason", std::string(reason)}});
  const std::lock_guard lock(mutex_);
  counts_.evicted += amount.entries;
}

void Statistics::discarded(const Label& label, const std::filesystem::path& file, std::string_view problem) {
  log_warning("The disk cache discarded {}: {}.", file.string(), problem);
  record("discard", label, {{"reason", std::string(problem)}});
  const std::lock_guard lock(mutex_);
  ++counts_.discarded;
}

void Statistics::cleared(const Label& label, Amount amount) {
  record("clear", label, {{"entries", amount.entries}, {"bytes", amount.bytes}});
}

void Statistics::warn(const std::string& kind, std::string_view message) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  const auto [last, is_first] = warned_at_.emplace(kind, now);
  if (!is_first && now - last->second < std::chrono::minutes(1)) return;
  last->second = now;
  log_line(LogLevel::warning, message);
}

Counts Statistics::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace samovar::disk
