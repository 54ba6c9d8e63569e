// What the self-check remembers of a device, in the user's cache folder: a small file for each case's verdict, and a
// mark while a case runs. Files that are damaged, or cannot be read or written, only make the check run again.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "backends/gpu/driver.h"
#include "base/file_io.h"

namespace samovar::check {

struct Verdict {
  std::optional<std::string> failure;
};

// A verdict holds for one chip, driver, set of features, set of kernels and version of samovar. In the members,
// `used` is the device with the features that the case runs with.
class Verdicts {
 public:
  Verdicts(const gpu::Driver& driver, const DeviceInfo& device);

  std::optional<Verdict> find(const DeviceInfo& used, const std::string& name) const;
  void record(const DeviceInfo& used, const std::string& name, const Verdict& verdict) const;
  void forget_all() const;

  // The file for an Attempt. It is empty if the user has no cache folder.
  std::filesystem::path attempts_path(const DeviceInfo& used, const std::string& name) const;

 private:
  std::filesystem::path folder() const;
  std::string key_of(const DeviceInfo& used, const std::string& name) const;

  std::string device_key_;
};

// Marks a case as running, for as long as this object lives. If a driver crashes the process, the mark stays.
//
// The file has a byte for each attempt, and its process holds a lock on it. So a mark without a lock is a dead
// process's, and a process that finds the lock taken runs the case without a mark.
class Attempt {
 public:
  static size_t count_unfinished(const std::filesystem::path& path);

  explicit Attempt(const std::filesystem::path& path);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  void leave_unfinished() { file_.reset(); }

 private:
  std::optional<OpenFile> file_;
};

}  // namespace samovar::check
