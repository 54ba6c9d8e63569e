// The engine's side of the disk cache. A request that has a pass is first restored, and then written as it goes.
#pragma once

#include <map>

#include "engine/disk/disk_reader.h"
#include "engine/disk/disk_writer.h"
#include "engine/request.h"

namespace samovar {

class DiskTier {
 public:
  DiskTier(Scheduler& scheduler, PageMover mover)
      : scheduler_(scheduler), reader_(scheduler, mover), writer_(scheduler, mover) {}
  DiskTier(const DiskTier&) = delete;
  DiskTier& operator=(const DiskTier&) = delete;

  // Takes the requests that still run out of the scheduler, and waits for the disk to have all that was evaluated.
  ~DiskTier();

  // The request has been admitted.
  void enter(RequestId id, const Request& request);

  // It runs no more, at least not on these tokens. What a failed request has evaluated is not kept.
  void leave(RequestId id, std::span<const TokenId> tokens);
  void forget(RequestId id);

  // The back end's pages are lost.
  void abandon() { writer_.drop_all(); }

  // Returns the requests whose restores have ended.
  std::vector<DiskReader::Result> restore();
  bool is_restoring() const { return reader_.is_busy(); }
  void await_restores() const { reader_.await(std::chrono::milliseconds(20)); }

  void write() { writer_.advance(); }
  size_t backlog() const { return writer_.backlog(); }

 private:
  Scheduler& scheduler_;
  DiskReader reader_;
  DiskWriter writer_;
  std::map<RequestId, DiskWriter::Source> restoring_;
};

}  // namespace samovar
