// Brings what the disk has of a request's text into memory, when the request starts to run. The request is paused
// meanwhile, and steps go on without it: other threads search, read and decrypt, and this one copies what has arrived.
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

  // For a request that has stopped running.
  void drop(RequestId request);

  // Returns the requests that it has resumed.
  std::vector<Result> advance();

  bool is_busy() const { return !restores_.empty(); }

  // Returns early if advance() would make headway.
  void await(std::chrono::milliseconds longest) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Restore {
    Result result;
    CacheOwner owner;
    disk::SharedLease lease;
    PrefixTree::Path& path;
    std::span<const TokenId> wanted;

    // It searches while `search` is valid, and then imports while `finding` has a length.
    std::future<disk::Finding> search;
    disk::Finding finding;
    size_t imported = 0;  // of its entries
    std::deque<std::future<std::optional<disk::EntryFile>>> reads;

    std::optional<size_t> start;  // the path's length before the first import
    uint64_t bytes = 0;
    Clock::time_point last_news;
  };

  enum class State { waiting, done };
  State advance(Restore& restore);
  bool follows_another(const Restore& restore) const;
  void start_search(Restore& restore);
  void start_import(Restore& restore);
  void read_ahead(Restore& restore);
  void import(Restore& restore, const disk::EntryKey& key, std::span<const std::byte> bytes);
  void start_over(Restore& restore, size_t most_tokens);

  Scheduler& scheduler_;
  PageMover mover_;
  std::list<Restore> restores_;  // oldest first
};

}  // namespace samovar
