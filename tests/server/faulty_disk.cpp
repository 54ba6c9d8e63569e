// Preloaded into a server, this makes one folder misbehave. FAULTY_FOLDER names it, and the file FOLDER.fault says how,
// for as long as it exists.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>

namespace {

constexpr uint64_t kSmallDiskBytes = 600 << 10;
constexpr uint64_t kSmallDiskFiles = 60;
constexpr std::pair<std::string_view, int> kReadErrors[] = {
    {"EIO", EIO}, {"EMFILE", EMFILE}, {"ENOMEM", ENOMEM}, {"EACCES", EACCES}};

std::string faulty_folder() { return std::getenv("FAULTY_FOLDER"); }

std::string fault_at(std::string_view path) {
  std::string named;
  if (path.starts_with(faulty_folder() + '/')) std::ifstream(faulty_folder() + ".fault") >> named;
  return named;
}

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

int refuse(int cause) {
  errno = cause;
  return -1;
}

struct Usage {
  uint64_t files = 0;
  uint64_t bytes = 0;
};

Usage usage() {
  Usage used;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(faulty_folder())) {
    std::error_code no_size;
    const uint64_t size = entry.file_size(no_size);
    if (!no_size) used = {used.files + 1, used.bytes + size};
  }
  return used;
}

// FOLDER.calls grows by a byte for each file that is opened and each name that is listed.
void count_call() { std::ofstream(faulty_folder() + ".calls", std::ios::app) << '.'; }

}  // namespace

#pragma GCC visibility push(default)
int faulty_open(const char* path, int flags, mode_t mode) __asm__("open");
int faulty_mkdir(const char* path, mode_t mode) __asm__("mkdir");
int faulty_statvfs(const char* path, struct statvfs* disk) __asm__("statvfs");
dirent* faulty_readdir(DIR* listing) __asm__("readdir");
#pragma GCC visibility pop

int faulty_open(const char* path, int flags, mode_t mode) {
  const auto real_open = original<int(const char*, int, ...)>("open");
  const bool writes = (flags & O_CREAT) != 0;
  const bool is_entry = std::string_view(path).substr(std::string_view(path).rfind('/') + 1).size() > 64;
  while (writes ? fault_at(path) == "slow-writes" : is_entry && fault_at(path) == "slow-reads") usleep(2000);
  const std::string fault = fault_at(path);
  if (fault == "counted") count_call();
  for (const auto& [name, cause] : kReadErrors) {
    if (fault == name && !writes && (flags & O_DIRECTORY) == 0) return refuse(cause);
  }
  if (writes && fault == "read-only") return refuse(EROFS);
  if (writes && fault == "quota" && usage().bytes >= kSmallDiskBytes) return refuse(EDQUOT);
  const int file = real_open(path, flags, mode);
  if (file < 0 || !writes || fault != "full") return file;
  close(file);
  return real_open("/dev/full", O_WRONLY);
}

int faulty_mkdir(const char* path, mode_t mode) {
  if (access(path, F_OK) != 0 && fault_at(path) == "read-only") return refuse(EROFS);
  return original<int(const char*, mode_t)>("mkdir")(path, mode);
}

int faulty_statvfs(const char* path, struct statvfs* disk) {
  const int result = original<int(const char*, struct statvfs*)>("statvfs")(path, disk);
  if (result == 0 && fault_at(path) == "small") {
    disk->f_frsize = 1;
    disk->f_blocks = kSmallDiskBytes;
    disk->f_bavail = kSmallDiskBytes - std::min(usage().bytes, kSmallDiskBytes);
  }
  if (result == 0 && fault_at(path) == "few-inodes") {
    disk->f_files = kSmallDiskFiles;
    disk->f_favail = kSmallDiskFiles - std::min(usage().files, kSmallDiskFiles);
  }
  return result;
}

dirent* faulty_readdir(DIR* listing) {
  if (fault_at(faulty_folder() + '/') == "counted") count_call();
  return original<dirent*(DIR*)>("readdir")(listing);
}
