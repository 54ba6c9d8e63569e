// Writes evaluated pages to the disk cache: each page once it is full, the last partial page when its request stops
// running, and the snapshots from which a later request is likely to resume.
//
// The writer pins no page. An entry that does not fit the store's queue is looked up in the prefix tree again later,
// and is dropped if it has been evicted by then.
#pragma once

#include <chrono>
#include <deque>
#include <list>

#include "cache/disk/store.h"
#include "engine/page_mover.h"

namespace samovar {

class DiskWriter {
 public:
  DiskWriter(Scheduler& scheduler, PageMover mover) : scheduler_(scheduler), mover_(mover) {}

  struct Source {
    RequestId request;
    CacheOwner owner;
    disk::SharedLease lease;
    size_t last_boundary = 0;  // where a chat's next turn is likely to resume
    bool replaces = false;     // overwrite existing entries, because some may be damaged
  };

  // Starts to follow a request, once it has skipped its cached prefix.
  void open(Source source);

  // For a request that has stopped running: close() queues its remaining entries, and drop() discards them. close()
  // does nothing unless the request is open.
  void close(RequestId request, TextView text);
  void drop(RequestId request);
  void drop_all();

  std::vector<RequestId> open_requests() const;

  void advance();
  size_t backlog() const { return sequences_.size(); }

  // Returns once all pending and queued entries are on disk, or at the deadline. Every request must be closed.
  void flush(std::chrono::steady_clock::time_point deadline);

 private:
  struct PendingEntry {
    disk::EntryKey key;
    size_t snapshot_length = 0;  // for a window page or states: the length of their snapshot
  };

  struct Sequence {
    Source source;
    disk::KeyedText keyed;  // the tokens evaluated so far
    size_t prompt_size;
    size_t last_snapshot;  // the length of the last snapshot on disk or pending; at first, the cached prefix's
    disk::FileTime time_of_use = disk::FileTime::clock::now();
    bool is_open = true;
    std::future<std::vector<disk::EntryKey>> missing;  // entries of the cached prefix that the disk lacks
    size_t start = last_snapshot;
    std::deque<PendingEntry> pending;
  };

  Sequence* find_open(RequestId request);
  void grow(Sequence& sequence, TextView text);
  void queue_snapshots(Sequence& sequence);
  void record_use(Sequence& sequence);
  void send(Sequence& sequence);
  void drop_oldest(std::string_view cause);

  Scheduler& scheduler_;
  PageMover mover_;
  std::list<Sequence> sequences_;  // oldest first
  disk::Store* store_ = nullptr;   // the store of every lease, kept so that flush() can wait for its queue
};

}  // namespace samovar
