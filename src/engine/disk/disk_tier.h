// The engine's side of the disk cache. A request that has a disk lease is first restored from disk, and its pages are
// then written as they are computed.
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

  // Removes the running requests from the scheduler, and waits up to 30 s for their evaluated pages to be written.
  ~DiskTier();

  // Call when a request is admitted. Starts its restore.
  void enter(RequestId id, const Request& request);

  // Call leave() when a request ends, is preempted or is about to shift its context: its remaining pages are queued.
  // Call forget() when it fails: they are dropped.
  void leave(RequestId id, TextView text);
  void forget(RequestId id);

  // Drops all pending writes, for when the back end has failed and its pages are lost.
  void abandon() { writer_.drop_all(); }

  // Advances all restores, and returns those that have finished.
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
