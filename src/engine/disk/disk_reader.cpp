#include "engine/disk/disk_reader.h"

#include <algorithm>

#include "base/log.h"

namespace samovar {
namespace {

// A search this short is cheaper to wait for than skipping a step.
constexpr std::chrono::milliseconds kTypicalSearchTime{2};

}  // namespace

void DiskReader::begin(RequestId request, CacheOwner owner, disk::SharedLease lease) {
  restores_.push_back({{request}, owner, std::move(lease), scheduler_.pause(request), scheduler_.reusable(request)});
}

void DiskReader::drop(RequestId request) {
  restores_.remove_if([&](const Restore& restore) { return restore.result.request == request; });
}

// Whether an older request is about to restore the same pages, which then need not be read twice.
bool DiskReader::waits_for_shared_prefix(const Restore& restore) const {
  for (const Restore& older : restores_) {
    if (&older == &restore) break;
    if (older.owner == restore.owner &&
        common_length(older.wanted, restore.wanted) >= restore.path.length() + kPageTokens)
      return true;
  }
  return false;
}

void DiskReader::start_search(Restore& restore) {
  const size_t cached = scheduler_.tree().match_prefix(restore.owner, restore.wanted).cached;
  restore.search = restore.lease->store().find(restore.lease, {restore.owner.salt, restore.wanted}, scheduler_.shape(),
                                               {cached, restore.path.length()});
  restore.last_progress = Clock::now();
  restore.search.wait_for(kTypicalSearchTime);
}

// Starts over if pages that the search assumed to be in memory have been evicted since.
void DiskReader::start_import(Restore& restore) {
  const disk::SearchResult& found = restore.found;
  if (!restore.start) restore.start = restore.path.length();
  scheduler_.tree().begin_import(restore.path, restore.wanted.first(found.length));
  const disk::EntryKey& first = found.entries.front();
  if (restore.path.length() < (first.group == Group::full ? first.first_slot : found.length))
    start_over(restore, restore.wanted.size());
}

// Restarts the restore for a prefix of `max_tokens`. Pages already imported stay in the tree, and the next advance()
// picks them up again, after the scheduler's make_room().
void DiskReader::start_over(Restore& restore, size_t max_tokens) {
  scheduler_.tree().abandon(restore.path);
  restore.wanted = restore.wanted.first(max_tokens);
  restore.found = {};
  restore.imported = 0;
  restore.reads.clear();
}

void DiskReader::read_ahead(Restore& restore) {
  size_t bytes = 0;
  for (size_t i = restore.imported; i < restore.found.entries.size(); ++i) {
    const disk::EntryKey& key = restore.found.entries[i];
    if (bytes >= disk::kReadAheadBytes / restores_.size()) return;
    bytes += mover_.page_bytes(key.group);
    if (i == restore.imported + restore.reads.size())
      restore.reads.push_back(restore.lease->store().read(restore.lease, key, mover_.page_bytes(key.group)));
  }
}

void DiskReader::import(Restore& restore, const disk::EntryKey& key, std::span<const std::byte> bytes) {
  PrefixTree& tree = scheduler_.tree();
  PrefixTree::Path& path = restore.path;
  const size_t index = key.first_slot / kPageTokens;
  restore.bytes += bytes.size();
  if (key.group != Group::full) {
    tree.reserve(path, path.length());
    return mover_.import_page({key.group, key.group == Group::window ? path.window_pages()[index] : path.state()},
                              bytes);
  }
  const size_t end = std::min(key.end(), restore.found.length);
  if (end <= path.length()) return;
  tree.reserve(path, end);
  mover_.import_page({Group::full, path.pages()[index]}, bytes);
  tree.extend(path, restore.wanted.first(end).from(path.length()));
}

DiskReader::State DiskReader::advance(Restore& restore) {
  PrefixTree& tree = scheduler_.tree();
  disk::SearchResult& found = restore.found;
  if (!restore.search.valid() && found.length == 0) {
    tree.skip_cached_prefix(restore.path, restore.wanted);
    if (restore.path.length() >= restore.wanted.size()) return State::done;
    if (waits_for_shared_prefix(restore)) return State::waiting;
    start_search(restore);
  }
  if (disk::is_ready(restore.search)) {
    found = restore.search.get();
    if (found.met_damage) restore.result.met_damage = true;
    if (found.length == 0) return State::done;
    restore.last_progress = Clock::now();
    start_import(restore);
  }
  // Imports only the reads that were already queued, so that a fast disk cannot keep this loop going and delay the
  // step.
  for (size_t count = restore.reads.size(); count > 0 && disk::is_ready(restore.reads.front()); --count) {
    std::optional<disk::EntryFile> entry_file = restore.reads.front().get();
    const disk::EntryKey& key = found.entries[restore.imported++];
    restore.reads.pop_front();
    restore.last_progress = Clock::now();
    if (!entry_file) {
      restore.result.met_damage = true;
      start_over(restore, key.group == Group::full ? key.first_slot : found.length - 1);
      return State::waiting;
    }
    import(restore, key, entry_file->content());
    read_ahead(restore);
  }
  if (found.length > 0 && restore.imported == found.entries.size()) {
    tree.end_import(restore.path);
    return State::done;
  }
  read_ahead(restore);
  if (Clock::now() - restore.last_progress > disk::kPatience || restore.lease->store().is_stalled()) {
    log_warning("The disk cache has not answered for {} s, so a request goes on without it.", disk::kPatience.count());
    restore.search = {};
    start_over(restore, 0);
  }
  return State::waiting;
}

std::vector<DiskReader::Result> DiskReader::advance() {
  std::vector<Result> results;
  for (auto next = restores_.begin(); next != restores_.end();) {
    Restore& restore = *next;
    if (advance(restore) == State::waiting) {
      ++next;
      continue;
    }
    const size_t length = restore.path.length();
    restore.result.restored_tokens = length - std::min(length, restore.start.value_or(length));
    if (restore.bytes > 0)
      restore.lease->store().statistics().restored(restore.lease->space().label(), restore.result.restored_tokens,
                                                   restore.bytes);
    scheduler_.resume(restore.result.request, restore.found.paged);
    results.push_back(restore.result);
    next = restores_.erase(next);
  }
  return results;
}

void DiskReader::await(std::chrono::milliseconds longest) const {
  if (restores_.empty()) return;
  const Restore& oldest = restores_.front();
  if (oldest.search.valid()) oldest.search.wait_for(longest);
  if (!oldest.reads.empty()) oldest.reads.front().wait_for(longest);
}

}  // namespace samovar
