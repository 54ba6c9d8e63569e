// Restores a request's cached prefix from the disk cache when the request is admitted. The request is paused meanwhile,
// and steps go on without it. Other threads search, read and decrypt; the engine's thread only copies finished reads
// into pages.
#pragma once

#include <chrono>
#include <deque>
#include <list>
#include <vector>

#include "cache/disk/store.h"
#include "engine/page_mover.h"

namespace samovar {

class DiskReader {
 public:
  DiskReader(Scheduler& scheduler, PageMover mover) : scheduler_(scheduler), mover_(mover) {}

  struct Result {
    RequestId request;
    size_t restored_tokens = 0;
    bool met_damage = false;
  };

  void begin(RequestId request, CacheOwner owner, disk::SharedLease lease);

  // Abandons the restore of a request that has stopped running.
  void drop(RequestId request);

  // Imports what has arrived, and starts further reads. Returns the requests that are done, which it has resumed.
  std::vector<Result> advance();

  bool is_busy() const { return !restores_.empty(); }

  // Waits up to `longest` for the oldest restore's next search or read.
  void await(std::chrono::milliseconds longest) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Restore {
    Result result;
    CacheOwner owner;
    disk::SharedLease lease;
    PrefixTree::Path& path;
    TextView wanted;

    // A restore is searching while `search` is valid, and then importing while `found.length` is not 0.
    std::future<disk::SearchResult> search;
    disk::SearchResult found;
    size_t imported = 0;  // how many of found.entries are imported
    std::deque<std::future<std::optional<disk::EntryFile>>> reads;

    std::optional<size_t> start;  // the path's length before the first import
    uint64_t bytes = 0;
    Clock::time_point last_progress;
  };

  enum class State { waiting, done };
  State advance(Restore& restore);
  bool waits_for_shared_prefix(const Restore& restore) const;
  void start_search(Restore& restore);
  void start_import(Restore& restore);
  void read_ahead(Restore& restore);
  void import(Restore& restore, const disk::EntryKey& key, std::span<const std::byte> bytes);
  void start_over(Restore& restore, size_t max_tokens);

  Scheduler& scheduler_;
  PageMover mover_;
  std::list<Restore> restores_;  // oldest first
};

}  // namespace samovar
