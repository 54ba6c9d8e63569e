// The disk cache of a process, for all its models and tenants. Any thread may use it. Apart from lease_for() and
// await_writes(), no call waits for the disk.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "base/sizes.h"
#include "cache/disk/search.h"
#include "cache/disk/sweeper.h"
#include "cache/disk/workers.h"

namespace samovar::disk {

constexpr size_t kWriteQueueBytes = 64 * kMiB;
constexpr size_t kReadAheadBytes = 32 * kMiB;
constexpr std::chrono::seconds kPatience{10};  // of a request with the disk

struct StoreOptions {
  std::filesystem::path folder;
  std::optional<uint64_t> limit;
  Lifetime lifetime;
  size_t queue_bytes = kWriteQueueBytes;
};

class Store;

// A request's right to use one shelf. It is held until the last of the request's entries has been written.
class Lease {
 public:
  // Whether all that has been computed so far was computed under the shelf's conditions.
  using ValidityCheck = std::function<bool()>;

  Lease(Store& store, std::shared_ptr<const Namespace> space, ValidityCheck is_valid)
      : store_(store), space_(std::move(space)), is_valid_(std::move(is_valid)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { released_.set_value({bytes_read_, bytes_written_}); }

  Store& store() const { return store_; }
  const Namespace& space() const { return *space_; }

  struct Traffic {
    uint64_t bytes_read;
    uint64_t bytes_written;
  };
  std::future<Traffic> when_released() { return released_.get_future(); }

 private:
  friend class Store;

  Store& store_;
  std::shared_ptr<const Namespace> space_;
  ValidityCheck is_valid_;
  std::atomic<uint64_t> bytes_read_ = 0;
  std::atomic<uint64_t> bytes_written_ = 0;
  std::promise<Traffic> released_;
};

using SharedLease = std::shared_ptr<Lease>;

struct Write {
  SharedLease lease;
  EntryKey key;
  FileTime time_of_use;
  bool replaces = false;  // an entry of the same key, which may be damaged
};

struct StoreStatus {
  Counts counts;
  uint64_t stored_bytes = 0;
  uint64_t limit = 0;
  uint64_t queued_bytes = 0;
};

class Store {
 public:
  // Lists no entry until the first write or idle second. The audit log must outlive the store, and the store its
  // passes.
  Store(const StoreOptions& options, const Secret& secret, AuditLog& audit);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() { sweeper_.give_up(); }

  // Null, with a warning, if the disk cannot be used now.
  SharedLease lease_for(
      const Label& label, Lease::ValidityCheck is_valid = [] { return true; });

  // Whether a search or a read has been under way for longer than kPatience.
  bool is_stalled() const;

  // Null unless the shelf exists.
  std::shared_ptr<const Namespace> existing_namespace(const Label& label);

  std::future<Finding> find(SharedLease lease, KeyedText text, const CacheShape& shape, Known in_memory);
  std::future<std::optional<EntryFile>> read(SharedLease lease, EntryKey key, size_t content_size);

  // The queue takes an entry of any size while it is empty.
  bool has_room(size_t content_size) const;

  // Calls the voucher and `fill` before it returns, unless the same entry is in the queue already.
  void write(Write write, size_t content_size, const std::function<void(std::span<std::byte>)>& fill);

  // It is dropped if the queue has no room.
  void write_note(SharedLease lease, Note note);

  // The note of the first key that has one.
  std::future<std::optional<Note>> find_note(SharedLease lease, std::vector<std::string> keys);

  // As note_use_of(), once the writes before it are done. The future is not valid if the disk is too far behind.
  std::future<std::vector<EntryKey>> note_use(SharedLease lease, KeyedText text, const CacheShape& shape,
                                              size_t snapshot_length, FileTime time_of_use);

  // What is still queued when the store ends is lost.
  bool has_queued_writes() const { return status().queued_bytes > 0 || queued_uses_ > 0; }

  // Returns whether the queue has emptied.
  bool await_writes(std::chrono::steady_clock::time_point deadline);

  Statistics& statistics() { return statistics_; }
  StoreStatus status() const;

 private:
  std::shared_ptr<const Namespace> namespace_for(const Label& label);
  void explain_misses(const Label& label, bool is_new) const;
  struct NewFile {
    const char* kind;
    size_t tokens;
    size_t size;
    FileTime time;
  };
  void write_within_limits(const Namespace& space, const NewFile& file, const std::function<void()>& write);
  bool add_file(Lease& lease, const NewFile& file, const std::function<void()>& write);
  void write_entry(const Write& write, EntryFile& entry_file);

  StoreOptions options_;
  Statistics statistics_;
  CacheFolder folder_;
  Sweeper sweeper_;
  std::map<std::string, std::weak_ptr<const Namespace>> namespaces_;  // by their labels' identities; the opener's own
  mutable std::mutex mutex_;
  std::set<std::pair<const Namespace*, std::string>> queued_;
  size_t queued_bytes_ = 0;
  std::atomic<size_t> queued_uses_ = 0;

  // Apart, so that a new request never waits behind another's pages.
  Workers writer_;
  Workers opener_;  // gives the writer tasks, and so ends before it
  Workers finders_;
  Workers readers_;
};

}  // namespace samovar::disk
