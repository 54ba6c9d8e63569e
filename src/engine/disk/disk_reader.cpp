#include "engine/disk/disk_reader.h"

#include <algorithm>

#include "base/log.h"

namespace samovar {
namespace {

constexpr std::chrono::milliseconds kUsualSearch{2};  // worth waiting for, rather than sitting out a whole step

}  // namespace

void DiskReader::begin(RequestId request, CacheOwner owner, disk::SharedLease lease) {
  restores_.push_back({{request}, owner, std::move(lease), scheduler_.pause(request), scheduler_.reusable(request)});
}

void DiskReader::drop(RequestId request) {
  restores_.remove_if([&](const Restore& restore) { return restore.result.request == request; });
}

// What an older request is about to restore need not be read twice.
bool DiskReader::follows_another(const Restore& restore) const {
  for (const Restore& older : restores_) {
    if (&older == &restore) break;
    if (older.owner == restore.owner &&
        common_length(older.wanted, restore.wanted) >= restore.path.length() + kPageTokens)
      return true;
  }
  return false;
}

void DiskReader::start_search(Restore& restore) {
  const size_t paged = scheduler_.tree().reach(restore.owner, restore.wanted).known;
  restore.search = restore.lease->store().find(restore.lease, {restore.owner.salt, restore.wanted}, scheduler_.shape(),
                                               {paged, restore.path.length()});
  restore.last_news = Clock::now();
  restore.search.wait_for(kUsualSearch);
}

// Memory may have lost pages that the search counted on.
void DiskReader::start_import(Restore& restore) {
  const disk::Finding& finding = restore.finding;
  if (!restore.start) restore.start = restore.path.length();
  scheduler_.tree().begin_import(restore.path, restore.wanted.first(finding.length));
  const disk::EntryKey& first = finding.entries.front();
  if (restore.path.length() < (first.group == Group::full ? first.first_slot : finding.length))
    start_over(restore, restore.wanted.size());
}

// The pages that it has imported stay in the tree. It takes them up again after the next make_room().
void DiskReader::start_over(Restore& restore, size_t most_tokens) {
  scheduler_.tree().abandon(restore.path);
  restore.wanted = restore.wanted.first(most_tokens);
  restore.finding = {};
  restore.imported = 0;
  restore.reads.clear();
}

void DiskReader::read_ahead(Restore& restore) {
  size_t bytes = 0;
  for (size_t i = restore.imported; i < restore.finding.entries.size(); ++i) {
    const disk::EntryKey& key = restore.finding.entries[i];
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
  const size_t end = std::min(key.end(), restore.finding.length);
  if (end <= path.length()) return;
  tree.reserve(path, end);
  mover_.import_page({Group::full, path.pages()[index]}, bytes);
  tree.extend(path, restore.wanted.first(end).subspan(path.length()));
}

DiskReader::State DiskReader::advance(Restore& restore) {
  PrefixTree& tree = scheduler_.tree();
  disk::Finding& finding = restore.finding;
  if (!restore.search.valid() && finding.length == 0) {
    tree.skip_ahead(restore.path, restore.wanted);
    if (restore.path.length() >= restore.wanted.size()) return State::done;
    if (follows_another(restore)) return State::waiting;
    start_search(restore);
  }
  if (disk::is_ready(restore.search)) {
    finding = restore.search.get();
    if (finding.met_damage) restore.result.met_damage = true;
    if (finding.length == 0) return State::done;
    restore.last_news = Clock::now();
    start_import(restore);
  }
  // No more than has been read ahead, so that the next step is not held up by a fast disk.
  for (size_t count = restore.reads.size(); count > 0 && disk::is_ready(restore.reads.front()); --count) {
    std::optional<disk::EntryFile> entry_file = restore.reads.front().get();
    const disk::EntryKey& key = finding.entries[restore.imported++];
    restore.reads.pop_front();
    restore.last_news = Clock::now();
    if (!entry_file) {
      restore.result.met_damage = true;
      start_over(restore, key.group == Group::full ? key.first_slot : finding.length - 1);
      return State::waiting;
    }
    import(restore, key, entry_file->content());
    read_ahead(restore);
  }
  if (finding.length > 0 && restore.imported == finding.entries.size()) {
    tree.end_import(restore.path);
    return State::done;
  }
  read_ahead(restore);
  if (Clock::now() - restore.last_news > disk::kPatience || restore.lease->store().is_stalled()) {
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
    scheduler_.resume(restore.result.request, restore.finding.paged);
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
