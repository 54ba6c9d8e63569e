#include "hub/side_file_check.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "hub/disk.h"
#include "hub/environment.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

// In a container, the cache may be the only writable folder.
fs::path place_for_temporary_files() {
  std::error_code error;
  fs::path place = fs::temp_directory_path(error);
  if (!error && access(place.c_str(), W_OK) == 0) return place;
  make_folders(cache_folder());
  return cache_folder();
}

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(place_for_temporary_files() / "samovar-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) fail_to_write(path_, errno);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

void check_with_side_files(Checkpoint headers, const SideFiles& files, const std::string& repository,
                           const ModelCheck& check) {
  const TemporaryFolder folder;
  for (const auto& [path, content] : files) open_for_writing(fs::path(folder.path()) / path).write(content);
  headers.set_folder(folder.path());
  try {
    check(std::move(headers));
  } catch (const Error& error) {
    std::string message = error.what();
    for (size_t at = 0; (at = message.find(folder.path(), at)) != std::string::npos; at += repository.size()) {
      message.replace(at, folder.path().size(), repository);
    }
    throw Error(message);
  }
}

}  // namespace samovar::hub
