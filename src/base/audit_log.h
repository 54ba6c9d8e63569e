// The audit log: a JSON Lines file that records who used the program and what happened to the disk cache. Users' text
// never goes into it. Any number of threads and processes may append to one file.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/private_files.h"

namespace samovar {

class AuditLog {
 public:
  struct Field {
    std::string_view name;
    std::variant<std::string, uint64_t> value;
  };

  // Without a path, nothing is recorded. Throws if the file cannot be opened.
  explicit AuditLog(std::optional<std::filesystem::path> path = {});

  // Returns once the line has been handed to the operating system. If the file was moved or deleted, as by log
  // rotation, a new one is created.
  void record(std::string_view event, const std::vector<Field>& fields);

  bool is_enabled() const { return path_.has_value(); }

  // Whether a line has been lost to a write error. Once true, it stays true until the program ends.
  bool is_broken() const { return is_broken_; }

 private:
  void open();

  const std::optional<std::filesystem::path> path_;
  std::mutex mutex_;
  std::optional<OpenFile> file_;
  bool is_torn_ = false;  // a write failed, so the file may end in the middle of a line
  std::atomic<bool> is_broken_ = false;
};

}  // namespace samovar
