#include "engine/disk/disk_writer.h"

#include <algorithm>

namespace samovar {
namespace {

constexpr size_t kMaxClosedSequences = 256;
constexpr size_t kMaxExpectedPages = 64;
constexpr size_t kTokensBetweenSnapshots = 256;
constexpr size_t kTokensBeforeRepeat = 32;  // a repeated prompt recomputes at most this many tokens
constexpr std::chrono::seconds kRecordUseEvery{10};
constexpr std::string_view kTooSlow = "The disk is too slow.";

std::optional<PageId> page_for(const PrefixTree::Location& location, const disk::EntryKey& key,
                               size_t snapshot_length) {
  const size_t index = key.first_slot / kPageTokens;
  if (key.group == Group::full)
    return location.cached >= key.end() ? std::optional(location.pages[index]) : std::nullopt;
  const auto snapshot = std::ranges::find(location.snapshots, snapshot_length, &PrefixTree::Location::Snapshot::length);
  if (snapshot == location.snapshots.end()) return std::nullopt;
  return key.group == Group::window ? snapshot->window[index] : snapshot->state;
}

}  // namespace

DiskWriter::Sequence* DiskWriter::find_open(RequestId request) {
  const auto sequence =
      std::ranges::find_if(sequences_, [&](const Sequence& t) { return t.is_open && t.source.request == request; });
  return sequence == sequences_.end() ? nullptr : &*sequence;
}

void DiskWriter::open(Source source) {
  const TextView text = scheduler_.text(source.request);
  const size_t skipped = scheduler_.evaluated_count(source.request);
  disk::KeyedText keyed(source.owner.salt, text.first(skipped));
  Sequence& sequence = sequences_.emplace_back(Sequence{std::move(source), std::move(keyed), text.size(), skipped});
  const disk::SharedLease& lease = sequence.source.lease;
  store_ = &lease->store();
  if (skipped > 0)
    sequence.missing = store_->record_use(lease, sequence.keyed, scheduler_.shape(), skipped, sequence.time_of_use);
}

void DiskWriter::grow(Sequence& sequence, TextView text) {
  const size_t before = sequence.keyed.size();
  if (text.size() <= before) return;
  sequence.keyed.append(text.from(before));
  for (size_t end = pages_for(before + 1) * kPageTokens; end <= text.size(); end += kPageTokens)
    sequence.pending.push_back({sequence.keyed.key(Group::full, end)});
  if (before < sequence.prompt_size) queue_snapshots(sequence);
}

// Snapshots are large, so one that follows closely on another is skipped, unless a later request is likely to need it.
void DiskWriter::queue_snapshots(Sequence& sequence) {
  if (!scheduler_.shape().needs_snapshots()) return;
  for (const auto& snapshot : scheduler_.tree().locate(sequence.source.owner, sequence.keyed.text()).snapshots) {
    const size_t length = snapshot.length;
    const bool is_end = !sequence.is_open && length == sequence.keyed.size() && length > sequence.start + 1;
    const size_t min_gain = is_end || length == sequence.source.last_boundary ? 1
                            : length + 1 == sequence.prompt_size              ? kTokensBeforeRepeat
                                                                              : kTokensBetweenSnapshots;
    if (length < sequence.last_snapshot + min_gain) continue;
    for (disk::EntryKey& key : sequence.keyed.snapshot_keys(scheduler_.shape(), length))
      sequence.pending.push_back({std::move(key), length});
    sequence.last_snapshot = length;
  }
}

void DiskWriter::close(RequestId request, TextView text) {
  Sequence* sequence = find_open(request);
  if (sequence == nullptr) return;
  grow(*sequence, text.first(scheduler_.tree().match_prefix(sequence->source.owner, text).cached));
  sequence->is_open = false;
  if (sequence->keyed.size() % kPageTokens != 0)
    sequence->pending.push_back({sequence->keyed.key(Group::full, sequence->keyed.size())});
  queue_snapshots(*sequence);
  if (std::ranges::count(sequences_, false, &Sequence::is_open) > std::ptrdiff_t{kMaxClosedSequences})
    drop_oldest(kTooSlow);
}

void DiskWriter::drop(RequestId request) {
  sequences_.remove_if([&](const Sequence& sequence) { return sequence.source.request == request; });
}

void DiskWriter::drop_all() {
  for (const Sequence& sequence : std::exchange(sequences_, {})) {
    if (!sequence.pending.empty())
      sequence.source.lease->store().statistics().dropped(sequence.pending.size(), "Their device has failed.");
  }
}

void DiskWriter::drop_oldest(std::string_view cause) {
  const auto oldest = std::ranges::find(sequences_, false, &Sequence::is_open);
  oldest->source.lease->store().statistics().dropped(oldest->pending.size(), cause);
  sequences_.erase(oldest);
}

std::vector<RequestId> DiskWriter::open_requests() const {
  std::vector<RequestId> requests;
  for (const Sequence& sequence : sequences_) {
    if (sequence.is_open) requests.push_back(sequence.source.request);
  }
  return requests;
}

void DiskWriter::record_use(Sequence& sequence) {
  const disk::SharedLease& lease = sequence.source.lease;
  sequence.time_of_use = disk::FileTime::clock::now();
  lease->store().record_use(lease, sequence.keyed, scheduler_.shape(), sequence.last_snapshot, sequence.time_of_use);
}

void DiskWriter::send(Sequence& sequence) {
  disk::Store& store = sequence.source.lease->store();
  const auto has_room = [&] {
    return !sequence.pending.empty() && store.has_room(mover_.page_bytes(sequence.pending.front().key.group));
  };
  if (!has_room()) return;
  const PrefixTree::Location location = scheduler_.tree().locate(sequence.source.owner, sequence.keyed.text());
  std::vector<GroupPage> expected;
  for (size_t i = 0; i < std::min(sequence.pending.size(), kMaxExpectedPages); ++i) {
    const PendingEntry& pending = sequence.pending[i];
    if (const auto page = page_for(location, pending.key, pending.snapshot_length))
      expected.push_back({pending.key.group, *page});
  }
  mover_.expect_exports(expected);
  for (; has_room(); sequence.pending.pop_front()) {
    const disk::EntryKey& key = sequence.pending.front().key;
    const std::optional<PageId> page = page_for(location, key, sequence.pending.front().snapshot_length);
    if (!page) {
      store.statistics().dropped(1, "They left memory before the disk could take them.");
      continue;
    }
    store.write({sequence.source.lease, key, sequence.time_of_use, sequence.source.replaces},
                mover_.page_bytes(key.group), [&](std::span<std::byte> bytes) {
                  mover_.export_page({key.group, *page}, key.text.size(), bytes);
                });
  }
}

void DiskWriter::advance() {
  for (auto next = sequences_.begin(); next != sequences_.end();) {
    Sequence& sequence = *next;
    const RequestId request = sequence.source.request;
    if (sequence.is_open) grow(sequence, scheduler_.text(request).first(scheduler_.evaluated_count(request)));
    if (disk::is_ready(sequence.missing)) {
      std::vector<disk::EntryKey> missing = sequence.missing.get();
      for (; !missing.empty(); missing.pop_back())
        sequence.pending.push_front({std::move(missing.back()), sequence.start});
    }
    send(sequence);
    const bool is_done = !sequence.is_open && sequence.pending.empty() && !sequence.missing.valid();
    if (is_done || (sequence.pending.empty() && disk::FileTime::clock::now() - sequence.time_of_use > kRecordUseEvery))
      record_use(sequence);
    next = is_done ? sequences_.erase(next) : std::next(next);
  }
}

void DiskWriter::flush(std::chrono::steady_clock::time_point deadline) {
  if (store_ == nullptr || (sequences_.empty() && !store_->has_queued_writes())) return;
  advance();
  while (store_->await_writes(deadline) && !sequences_.empty()) advance();
  while (!sequences_.empty()) drop_oldest(kTooSlow);
}

}  // namespace samovar
