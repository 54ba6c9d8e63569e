#include "base/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <random>

#include "base/file_error.h"

namespace samovar {
namespace {

constexpr std::string_view kTemporaryPrefix = ".unfinished-";

std::filesystem::path xdg_folder(const char* variable, const char* in_home) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen == '/') return std::filesystem::path(chosen) / "samovar";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') fail("Neither HOME nor {} is set. Set one of them.", variable);
  return std::filesystem::path(home) / in_home / "samovar";
}

}  // namespace

std::optional<std::string> read_file_start(const std::filesystem::path& path, size_t most) {
  try {
    const OpenFile file(path, O_RDONLY | O_NONBLOCK);  // so that a pipe at this path cannot block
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
  AtomicFile file(OpenFile(temporary_name_beside(path), O_WRONLY | O_CREAT | O_EXCL));
  write(file);
  file.commit(path, options);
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

std::filesystem::path user_cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }

}  // namespace samovar
