// The output file of `convert` and `calibrate`: an AtomicFile whose errors refer to the -o flag, and whose temporary
// file, DESTINATION.XXXXXXXX.partial, is also removed if a signal ends the process. A process may have one at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "base/file_io.h"

namespace samovar {

enum class IfExists { refuse, replace };

// Throws unless a file can be given this name. It is cheap, so call it before any long work.
void check_destination(const std::filesystem::path& destination, IfExists if_exists);

// Throws unless the destination's disk has room for `size` bytes.
void check_disk_space(const std::filesystem::path& destination, uint64_t size);

class PendingFile : public AtomicFile {
 public:
  PendingFile(const std::filesystem::path& destination, IfExists if_exists);
  ~PendingFile();

  void append(std::span<const std::byte> bytes) { write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}); }
  void pad_to_multiple_of(uint64_t alignment);
  void publish();  // flushes the file to disk, and renames it to the destination

 private:
  std::filesystem::path destination_;
  IfExists if_exists_;
  std::vector<std::pair<int, void (*)(int)>> earlier_handlers_;  // by signal
};

}  // namespace samovar
