// An open file descriptor, and the project's one implementation of write-then-rename.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace samovar {

// Owns a file descriptor. A call that fails throws a FileError that names the file.
class OpenFile {
 public:
  // Throws the caller's own error, in place of the FileError. `cause` is a value of errno.
  using ErrorHandler = std::function<void(const std::filesystem::path& path, int cause)>;

  // `flags` and `mode` are those of open(2). By default, only its owner may read a new file.
  OpenFile(std::filesystem::path path, int flags, mode_t mode = 0600, ErrorHandler on_error = {});
  OpenFile(OpenFile&& other) noexcept;
  OpenFile& operator=(OpenFile&&) = delete;
  ~OpenFile();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return number_; }
  std::string read(size_t most) const;  // returns fewer bytes only at the end of the file
  void write(std::string_view bytes) const;
  uint64_t size() const;
  void lock() const;  // waits for an exclusive flock(), which lasts until the file is closed

  // Whether path() still refers to this file, which is false once it has been renamed or deleted.
  bool is_in_place() const;

 protected:
  [[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path) const;

 private:
  std::filesystem::path path_;
  ErrorHandler on_error_;
  int number_;
};

struct WriteOptions {
  bool replaces = true;     // if false, an existing file is kept and the new one is discarded
  bool is_durable = false;  // whether to fsync before renaming, so that a power cut cannot leave a partial file
  // Called with the finished file's temporary path, just before the rename. It may throw to cancel that.
  std::function<void(const std::filesystem::path&)> before_rename;
};

// A file that is written under a temporary name and then renamed, so that readers see all of it or none.
class AtomicFile : public OpenFile {
 public:
  // What the destructor does with a file that was not committed. A download keeps it, to resume later.
  enum class IfUnfinished { remove, keep };

  // Writing continues at the end of `temporary`, which must be on the same file system as the destination.
  explicit AtomicFile(OpenFile temporary, IfUnfinished if_unfinished = IfUnfinished::remove);
  ~AtomicFile();

  // Where the next write goes. Unlike size(), it is not affected by another process that writes the same file.
  uint64_t position() const;

  void commit(const std::filesystem::path& destination, const WriteOptions& options);

 private:
  bool removes_temporary_;
};

}  // namespace samovar
