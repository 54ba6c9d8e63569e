// Records every event of the disk cache in the metrics, the log and the audit log. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "base/audit_log.h"
#include "cache/disk/label.h"

namespace samovar::disk {

struct Amount {
  uint64_t entries = 0;
  uint64_t bytes = 0;

  void add(uint64_t size) {
    ++entries;
    bytes += size;
  }
};

// Totals since the program started.
struct Counts {
  Amount written;
  uint64_t dropped = 0;
  uint64_t evicted = 0;
  uint64_t discarded = 0;
};

class Statistics {
 public:
  explicit Statistics(AuditLog& audit) : audit_(audit) {}

  // Nothing may be written or restored that the audit log cannot record.
  bool can_audit() const { return !audit_.is_broken(); }

  // Records a write in the audit log before it happens. Returns whether the write may go ahead.
  bool will_write(const Label& label, const char* kind, uint64_t tokens, uint64_t bytes);
  void written(uint64_t bytes);
  void dropped(uint64_t count, std::string_view cause);

  void restored(const Label& label, uint64_t tokens, uint64_t bytes);
  void evicted(const Label& label, Amount amount, std::string_view reason);
  void discarded(const Label& label, const std::filesystem::path& file, std::string_view problem);
  void cleared(const Label& label, Amount amount);

  // Logs a warning, at most once a minute for each `kind`.
  void warn(const std::string& kind, std::string_view message);

  Counts counts() const;

 private:
  void record(std::string_view event, const Label& label, std::vector<AuditLog::Field> fields);

  AuditLog& audit_;
  mutable std::mutex mutex_;
  Counts counts_;
  std::map<std::string, std::chrono::steady_clock::time_point> warned_at_;
};

}  // namespace samovar::disk
