// Preloaded into a server, this makes one folder misbehave. FAULTY_FOLDER names it, and the file FOLDER.fault says how,
// for as long as it exists.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace {

bool has_fault(std::string_view path, std::string_view fault) {
  const std::string folder = std::getenv("FAULTY_FOLDER");
  std::string named;
  if (path.starts_with(folder + '/')) std::ifstream(folder + ".fault") >> named;
  return named == fault;
}

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)
int faulty_open(const char* path, int flags, mode_t mode) __asm__("open");
int faulty_mkdir(const char* path, mode_t mode) __asm__("mkdir");
#pragma GCC visibility pop

int faulty_open(const char* path, int flags, mode_t mode) {
  const auto real_open = original<int(const char*, int, ...)>("open");
  const bool writes = (flags & O_CREAT) != 0;
  const bool is_entry = std::string_view(path).substr(std::string_view(path).rfind('/') + 1).size() > 64;
  while (writes ? has_fault(path, "slow-writes") : is_entry && has_fault(path, "slow-reads")) usleep(2000);
  if (writes && has_fault(path, "read-only")) return errno = EROFS, -1;
  const int file = real_open(path, flags, mode);
  if (file < 0 || !writes || !has_fault(path, "full")) return file;
  close(file);
  return real_open("/dev/full", O_WRONLY);
}

int faulty_mkdir(const char* path, mode_t mode) {
  if (access(path, F_OK) != 0 && has_fault(path, "read-only")) return errno = EROFS, -1;
  return original<int(const char*, mode_t)>("mkdir")(path, mode);
}
