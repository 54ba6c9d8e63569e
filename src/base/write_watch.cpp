// Platform-specific: only Linux has inotify.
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

// On a network file system another machine may write to the file, and inotify would not report it.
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

// The process's single inotify instance. A user may have only 128, and a model can have more files than that.
class Inotify {
 public:
  static Inotify& shared() {
    static auto* const kInstance = new Inotify;  // leaked, so that it outlives models in static variables
    return *kInstance;
  }

  // A write through mmap is reported only when the writer closes the file. Watches on the same file share an id.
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
    read_events();  // the removal queues an event too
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

  // Events on files carry no name, so they have a fixed size. Each watch queues at most two, so the queue cannot
  // overflow.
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

// The order matters: a writer that closes the file between the two checks is caught by the second.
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
