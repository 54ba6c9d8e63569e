// A file that gets its name only once it is whole and on the disk. Until then it has a temporary name beside it, and is
// removed if the object ends or a signal ends the process. A process may have one at a time.
#pragma once

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace samovar {

enum class IfExists { refuse, replace };

// Throws unless a file could get this name. It is cheap, and meant to come before any work.
void check_destination(const std::filesystem::path& destination, IfExists if_exists);

class PendingFile {
 public:
  // Throws unless the disk has room for `expected_size`.
  PendingFile(std::filesystem::path destination, IfExists if_exists, uint64_t expected_size);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  const std::string& temporary_path() const { return temporary_; }
  uint64_t size() const { return size_; }

  void append(std::span<const std::byte> bytes);
  void pad_to_multiple_of(uint64_t alignment);
  void publish();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path destination_;
  IfExists if_exists_;
  std::string temporary_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  std::vector<std::pair<int, void (*)(int)>> earlier_handlers_;
};

}  // namespace samovar
