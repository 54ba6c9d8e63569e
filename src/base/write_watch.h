// Detects writes to a file with inotify, even if the writer restores the file's mtime afterwards, as `cp -p` does.
#pragma once

#include <optional>

namespace samovar {

class WriteWatch {
 public:
  // `descriptor` must be open only for reading, and outlive the watch.
  explicit WriteWatch(int descriptor);
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  // Whether any process has had the file open for writing since the watch began. Returns nullopt if the system cannot
  // tell: only Linux can, and only for the file's owner on a local disk. Thread-safe.
  std::optional<bool> has_seen_writer() const;

 private:
  int descriptor_;
  std::optional<int> id_;
};

}  // namespace samovar
