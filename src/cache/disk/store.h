// The disk cache of a process, for all its models and tenants. It is thread-safe, and does its I/O on worker threads:
// apart from lease_for(), existing_namespace() and await_writes(), no call waits for the disk.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "base/sizes.h"
#include "cache/disk/evictor.h"
#include "cache/disk/search.h"
#include "cache/disk/workers.h"

namespace samovar::disk {

constexpr size_t kWriteQueueBytes = 64 * kMiB;
constexpr size_t kReadAheadBytes = 32 * kMiB;
constexpr std::chrono::seconds kPatience{10};  // how long a request waits for the disk before it goes on without it

struct StoreOptions {
  std::filesystem::path folder;
  std::optional<uint64_t> limit;
  Lifetime lifetime;
  size_t queue_bytes = kWriteQueueBytes;
};

class Store;

// A request's handle on one namespace. It lives until the last of the request's entries has been written.
class Lease {
 public:
  // Returns whether everything computed so far matches the namespace's conditions, such as the hash of the weights.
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
  bool replaces = false;  // overwrite an existing entry, which may be damaged
};

struct StoreStatus {
  Counts counts;
  uint64_t stored_bytes = 0;
  uint64_t limit = 0;
  uint64_t queued_bytes = 0;
};

class Store {
 public:
  // Does not list the folder's entries until the first write or idle second. The audit log must outlive the store, and
  // the store must outlive its leases.
  Store(const StoreOptions& options, const Secret& secret, AuditLog& audit);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() { evictor_.stop(); }

  // Null, with a warning, if the disk cannot be used now.
  SharedLease lease_for(
      const Label& label, Lease::ValidityCheck is_valid = [] { return true; });

  // Whether a search or a read has been under way for longer than kPatience.
  bool is_stalled() const;

  // Null unless the namespace exists.
  std::shared_ptr<const Namespace> existing_namespace(const Label& label);

  std::future<SearchResult> find(SharedLease lease, KeyedText text, const CacheShape& shape, InMemory in_memory);
  std::future<std::optional<EntryFile>> read(SharedLease lease, EntryKey key, size_t content_size);

  // Whether the write queue can take an entry. An empty queue takes one of any size.
  bool has_room(size_t content_size) const;

  // Queues a write. Before it returns, it runs the lease's validity check, and has `fill` produce the content unless
  // the same entry is already queued.
  void write(Write write, size_t content_size, const std::function<void(std::span<std::byte>)>& fill);

  // The note is dropped if the queue has no room.
  void write_note(SharedLease lease, Note note);

  // The note of the first key that has one.
  std::future<std::optional<Note>> find_note(SharedLease lease, std::vector<std::string> keys);

  // Runs record_use_of() after the writes queued before it. The future is invalid if the disk is too far behind.
  std::future<std::vector<EntryKey>> record_use(SharedLease lease, KeyedText text, const CacheShape& shape,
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
  Evictor evictor_;
  // By label identity; only the opener thread uses it.
  std::map<std::string, std::weak_ptr<const Namespace>> namespaces_;
  mutable std::mutex mutex_;
  std::set<std::pair<const Namespace*, std::string>> queued_;
  size_t queued_bytes_ = 0;
  std::atomic<size_t> queued_uses_ = 0;

  // Separate thread pools, so that a new request never waits behind another's pages.
  Workers writer_;
  Workers opener_;  // queues tasks for writer_, and so must be destroyed before it
  Workers searchers_;
  Workers readers_;
};

}  // namespace samovar::disk
