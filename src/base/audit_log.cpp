#include "base/audit_log.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include <chrono>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"

namespace samovar {
namespace {

std::string as_json(uint64_t number) { return std::to_string(number); }

std::string as_json(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : valid_utf8(text)) {
    const auto byte = static_cast<unsigned char>(c);
    quoted += byte < 0x20 || c == '"' || c == '\\' ? fmt::format("\\u{:04x}", byte) : std::string(1, c);
  }
  return quoted + '"';
}

std::string time_in_utc() {
  const auto now = std::chrono::system_clock::now();
  const auto milliseconds = std::chrono::duration_cast<std::chrono::milliseconds>(now.time_since_epoch()).count();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(now)), milliseconds % 1000);
}

}  // namespace

AuditLog::AuditLog(std::optional<std::filesystem::path> path) : path_(std::move(path)) {
  if (path_) open();
}

void AuditLog::open() { file_.emplace(path_.value(), O_WRONLY | O_APPEND | O_CREAT); }

void AuditLog::record(std::string_view event, const std::vector<Field>& fields) {
  if (!path_) return;
  std::string line = fmt::format(R"({{"time":"{}","pid":{},"event":"{}")", time_in_utc(), getpid(), event);
  for (const Field& field : fields) {
    line += fmt::format(R"(,"{}":{})", field.name,
                        std::visit([](const auto& value) { return as_json(value); }, field.value));
  }
  const std::lock_guard lock(mutex_);
  try {
    if (!file_ || !file_->is_in_place()) open();
    file_.value().write((is_torn_ ? "\n" : "") + line + "}\n");
    is_torn_ = false;
  } catch (const Error& error) {
    is_torn_ = true;
    if (!is_broken_.exchange(true))
      log_warning("The audit log has lost a line, so the disk cache is off until a restart. {}", error.what());
  }
}

}  // namespace samovar
