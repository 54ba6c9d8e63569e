// A record of who used the program and what happened to the stored cache, as JSON Lines. Users' text never goes into
// it. Any number of threads and processes may append to one file.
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

  // Returns once the system has the line. A file that was moved away or deleted is begun anew.
  void record(std::string_view event, const std::vector<Field>& fields);

  bool is_kept() const { return path_.has_value(); }

  // Whether a line has been lost. That lasts until the program ends.
  bool is_broken() const { return is_broken_; }

 private:
  void open();

  const std::optional<std::filesystem::path> path_;
  std::mutex mutex_;
  std::optional<OpenFile> file_;
  bool is_torn_ = false;  // the file may end inside a line
  std::atomic<bool> is_broken_ = false;
};

}  // namespace samovar
