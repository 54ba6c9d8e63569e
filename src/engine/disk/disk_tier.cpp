#include "engine/disk/disk_tier.h"

#include <algorithm>

#include "base/log.h"

namespace samovar {
namespace {

constexpr std::chrono::seconds kLongestFlush{30};

}  // namespace

DiskTier::~DiskTier() {
  try {
    for (const RequestId id : writer_.open_requests()) leave(id, scheduler_.remove(id, Scheduler::Cache::keep));
    writer_.flush(std::chrono::steady_clock::now() + kLongestFlush);
  } catch (const std::exception& error) {
    log_line(LogLevel::error, error.what());
  }
}

void DiskTier::enter(RequestId id, const Request& request) {
  if (!request.disk_lease) return;
  const size_t last_boundary = request.boundaries.empty() ? 0 : std::ranges::max(request.boundaries);
  restoring_[id] = {id, request.owner, request.disk_lease, last_boundary};
  reader_.begin(id, request.owner, request.disk_lease);
}

void DiskTier::leave(RequestId id, TextView text) {
  reader_.drop(id);
  restoring_.erase(id);
  writer_.close(id, text);
}

void DiskTier::forget(RequestId id) {
  reader_.drop(id);
  restoring_.erase(id);
  writer_.drop(id);
}

std::vector<DiskReader::Result> DiskTier::restore() {
  std::vector<DiskReader::Result> results = reader_.advance();
  for (const DiskReader::Result& result : results) {
    DiskWriter::Source source = std::move(restoring_.extract(result.request).mapped());
    source.replaces = result.met_damage;
    writer_.open(std::move(source));
  }
  return results;
}

}  // namespace samovar
