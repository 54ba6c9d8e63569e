#include "base/private_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "base/file_error.h"

namespace samovar {
namespace {

constexpr std::string_view kTemporaryPrefix = ".unfinished-";

[[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path) {
  const int cause = errno;
  throw FileError(cause, fmt::format("Cannot {} {}: {}.", action, path.string(), std::strerror(cause)));
}

std::filesystem::path xdg_folder(const char* variable, const char* in_home) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen == '/') return std::filesystem::path(chosen) / "samovar";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') fail("Neither HOME nor {} is set. Set one of them.", variable);
  return std::filesystem::path(home) / in_home / "samovar";
}

}  // namespace

OpenFile::OpenFile(std::filesystem::path path, int flags)
    : path_(std::move(path)), number_(open(path_.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  if (number_ < 0) fail_to("open", path_);
}

OpenFile::~OpenFile() {
  if (number_ >= 0) close(number_);
}

std::string OpenFile::read(size_t most) const {
  std::string bytes(most, '\0');
  size_t size = 0;
  while (size < most) {
    const ssize_t count = ::read(number_, bytes.data() + size, most - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", path_);
    size += std::max<ssize_t>(count, 0);
  }
  bytes.resize(size);
  return bytes;
}

void OpenFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write", path_);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void OpenFile::flush_to_disk() const {
  if (fsync(number_) != 0) fail_to("write", path_);
}

uint64_t OpenFile::size() const {
  struct stat status {};
  if (fstat(number_, &status) != 0) fail_to("measure", path_);
  return status.st_size;
}

void OpenFile::lock() const {
  while (flock(number_, LOCK_EX) != 0) {
    if (errno != EINTR) fail_to("lock", path_);
  }
}

bool OpenFile::is_in_place() const {
  struct stat own {};
  struct stat named {};
  return fstat(number_, &own) == 0 && stat(path_.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

std::optional<std::string> read_file_start(const std::filesystem::path& path, size_t most) {
  try {
    const OpenFile file(path, O_RDONLY | O_NONBLOCK);  // a pipe in its place must not hang the reader
    return file.read(std::min<uint64_t>(most, file.size()));
  } catch (const FileError& error) {
    if (error.cause() == ENOENT || error.cause() == ENOTDIR) return std::nullopt;
    throw;
  }
}

void write_private_file(const std::filesystem::path& path, std::string_view bytes, const WriteOptions& options) {
  write_private_file(
      path, [bytes](const OpenFile& file) { file.write(bytes); }, options);
}

void write_private_file(const std::filesystem::path& path, const std::function<void(const OpenFile&)>& write,
                        const WriteOptions& options) {
  const std::filesystem::path temporary = temporary_name_beside(path);
  const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  try {
    write(file);
    if (options.is_durable) file.flush_to_disk();
    if (options.before_naming) options.before_naming(temporary);
    const int result = (options.replaces ? std::rename : link)(temporary.c_str(), path.c_str());
    if (result != 0 && (options.replaces || errno != EEXIST)) fail_to("write", path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  if (!options.replaces) unlink(temporary.c_str());
}

std::filesystem::path temporary_name_beside(const std::filesystem::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format("{}{:08x}{:08x}", kTemporaryPrefix, random(), random());
}

bool is_temporary(const std::filesystem::path& path) { return path.filename().string().starts_with(kTemporaryPrefix); }

void make_private_folder(const std::filesystem::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0) return;
  const int cause = errno;
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored))
    throw FileError(cause, fmt::format("Cannot make the folder {}: {}.", path.string(), std::strerror(cause)));
}

void make_private_folders(const std::filesystem::path& path) {
  std::filesystem::path so_far;
  for (const std::filesystem::path& name : path) make_private_folder(so_far /= name);
}

std::vector<std::filesystem::path> paths_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end; next.increment(error))
    paths.push_back(next->path());
  return paths;
}

std::filesystem::path configuration_folder() { return xdg_folder("XDG_CONFIG_HOME", ".config"); }

std::filesystem::path memo_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }

}  // namespace samovar
