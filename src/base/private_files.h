// Files that only their user may read, and the folders in which the program keeps its own.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace samovar {

// Owns a file descriptor. What fails throws an error that names the file.
class OpenFile {
 public:
  // With the flags of open(2). A new file is private.
  OpenFile(std::filesystem::path path, int flags);
  OpenFile(OpenFile&& other) noexcept : path_(std::move(other.path_)), number_(std::exchange(other.number_, -1)) {}
  OpenFile& operator=(OpenFile&&) = delete;
  ~OpenFile();

  int descriptor() const { return number_; }
  std::string read(size_t most) const;
  void write(std::string_view bytes) const;
  void flush_to_disk() const;
  uint64_t size() const;
  void lock() const;  // waits until no other process has done so; it ends with this object

  // Whether its path still leads to it.
  bool is_in_place() const;

 private:
  std::filesystem::path path_;
  int number_;
};

// The file's first bytes, or nothing if it does not exist.
std::optional<std::string> read_file_start(const std::filesystem::path& path, size_t most);

struct WriteOptions {
  bool replaces = true;     // if not, a file of that name stays as it is
  bool is_durable = false;  // it outlasts a power cut
  // Gets the finished file under its temporary name, and may throw.
  std::function<void(const std::filesystem::path&)> before_naming;
};

// Others see the whole file or none of it. A killed process may leave a file whose name is_temporary().
void write_private_file(const std::filesystem::path& path, std::string_view bytes, const WriteOptions& options = {});
void write_private_file(const std::filesystem::path& path, const std::function<void(const OpenFile&)>& write,
                        const WriteOptions& options = {});

std::filesystem::path temporary_name_beside(const std::filesystem::path& path);
bool is_temporary(const std::filesystem::path& path);

// Folders that exist already keep their permissions.
void make_private_folder(const std::filesystem::path& path);
void make_private_folders(const std::filesystem::path& path);

// As much of a folder as can be listed, in no order.
std::vector<std::filesystem::path> paths_in(const std::filesystem::path& folder);

// The program's own, by the XDG convention. They may not exist yet.
std::filesystem::path configuration_folder();
std::filesystem::path memo_folder();

}  // namespace samovar
