// Sends what requests evaluate to the disk: each page once it is full, the last when its request stops running, and the
// snapshots from which a later request is likely to go on.
//
// It holds no page back. What does not fit the store's queue is looked up in the tree again later, and is dropped if it
// has been evicted by then.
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
    size_t last_boundary = 0;  // from which the next turn is likely to go on
    bool replaces = false;     // whether the disk may have damaged entries of this text
  };

  // Once the request has skipped what it can.
  void open(Source source);

  // Once it has stopped running. These do nothing for a request that is not open.
  void close(RequestId request, std::span<const TokenId> tokens);
  void drop(RequestId request);
  void drop_all();

  std::vector<RequestId> open_requests() const;

  void advance();
  size_t backlog() const { return texts_.size(); }

  // With all texts closed: returns once they and those before them are on the disk, or at the deadline.
  void flush(std::chrono::steady_clock::time_point deadline);

 private:
  struct Due {
    disk::EntryKey key;
    size_t snapshot_length = 0;  // of the snapshot that it is part of
  };

  struct Text {
    Source source;
    disk::KeyedText keyed;  // as far as it has been evaluated
    size_t prompt_size;
    size_t last_snapshot;  // that is on disk or due; at first, the length at which the request began
    disk::FileTime time_of_use = disk::FileTime::clock::now();
    bool is_open = true;
    std::future<std::vector<disk::EntryKey>> gaps;  // in what the request has skipped
    size_t start = last_snapshot;
    std::deque<Due> due;
  };

  Text* find_open(RequestId request);
  void grow(Text& text, std::span<const TokenId> tokens);
  void add_carries(Text& text);
  void note_use(Text& text);
  void send(Text& text);
  void give_up_oldest(std::string_view cause);

  Scheduler& scheduler_;
  PageMover mover_;
  std::list<Text> texts_;         // oldest first
  disk::Store* store_ = nullptr;  // of all passes; a text is forgotten once it is in the store's queue
};

}  // namespace samovar
