// A platform file: only Linux has inotify.
#include "base/write_watch.h"

#include "base/file_stamp.h"

#ifdef __linux__
#include <fmt/core.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/heap.h"
#endif

namespace samovar {

#ifdef __linux__

namespace {

// Elsewhere another machine may write, and inotify would not hear of it.
bool is_on_local_disk(int descriptor) {
  constexpr auto kLocalTypes = std::to_array<uint32_t>({
      0xEF53,      // ext2 to ext4
      0x58465342,  // XFS
      0x9123683E,  // Btrfs
      0x2FC12FC1,  // ZFS
      0xF2F52010,  // F2FS
      0x01021994,  // tmpfs
      0x794C7630,  // overlayfs
  });
  struct statfs volume {};
  return fstatfs(descriptor, &volume) == 0 && std::ranges::count(kLocalTypes, static_cast<uint32_t>(volume.f_type)) > 0;
}

// One for the process, since a user may have only 128, and a model can have more files than that.
class Inotify {
 public:
  static Inotify& shared() {
    static auto* const kInstance = new Inotify;  // a model in a static variable may end after any other
    return *kInstance;
  }

  // A write through a mapping shows only when the file is closed. Watches of one file get the same id.
  std::optional<int> watch(int descriptor) {
    const std::string path = fmt::format("/proc/self/fd/{}", descriptor);
    const HeapLimit none;
    const std::lock_guard lock(mutex_);
    const int id = inotify_add_watch(queue_, path.c_str(), IN_MODIFY | IN_CLOSE_WRITE | IN_ONESHOT);
    if (id < 0) return {};
    ++watches_[id].users;
    return id;
  }

  void unwatch(int id) {
    const std::lock_guard lock(mutex_);
    if (--watches_.at(id).users > 0) return;
    watches_.erase(id);
    inotify_rm_watch(queue_, id);
    read_events();  // the removal is one too
  }

  bool has_fired(int id) {
    const std::lock_guard lock(mutex_);
    read_events();
    return watches_.at(id).has_fired;
  }

 private:
  struct Watch {
    size_t users = 0;
    bool has_fired = false;
  };

  // Events of files have no names, and so one size. With at most two for each watch, the queue does not overflow.
  void read_events() {
    for (inotify_event event{}; read(queue_, &event, sizeof(event)) > 0;) {
      if (const auto found = watches_.find(event.wd); found != watches_.end()) found->second.has_fired = true;
    }
  }

  const int queue_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  std::mutex mutex_;
  std::map<int, Watch> watches_;
};

}  // namespace

WriteWatch::WriteWatch(int descriptor) : descriptor_(descriptor) {
  if (is_on_local_disk(descriptor)) id_ = Inotify::shared().watch(descriptor);
}

WriteWatch::~WriteWatch() {
  if (id_) Inotify::shared().unwatch(*id_);
}

// In this order, a writer that closes the file meanwhile is found by the second question.
std::optional<bool> WriteWatch::has_seen_writer() const {
  if (!id_) return {};
  const std::optional<bool> has_writer = is_open_for_writing(descriptor_);
  return Inotify::shared().has_fired(*id_) ? true : has_writer;
}

#else

WriteWatch::WriteWatch(int descriptor) : descriptor_(descriptor) {}
WriteWatch::~WriteWatch() = default;
std::optional<bool> WriteWatch::has_seen_writer() const { return {}; }

#endif

}  // namespace samovar
