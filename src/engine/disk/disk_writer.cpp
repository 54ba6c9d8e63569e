#include "engine/disk/disk_writer.h"

#include <algorithm>

namespace samovar {
namespace {

constexpr size_t kMostClosedTexts = 256;
constexpr size_t kMostExpectedPages = 64;
constexpr size_t kTokensBetweenCarries = 256;
constexpr size_t kTokensBeforeRepeat = 32;  // a prompt that is sent again computes at most so many
constexpr std::chrono::seconds kUseIsNotedEvery{10};
constexpr std::string_view kTooSlow = "The disk is too slow.";

std::optional<PageId> page_for(const PrefixTree::Location& location, const disk::EntryKey& key,
                               size_t snapshot_length) {
  const size_t index = key.first_slot / kPageTokens;
  if (key.group == Group::full)
    return location.known >= key.end() ? std::optional(location.pages[index]) : std::nullopt;
  const auto snapshot = std::ranges::find(location.snapshots, snapshot_length, &PrefixTree::Location::Snapshot::length);
  if (snapshot == location.snapshots.end()) return std::nullopt;
  return key.group == Group::window ? snapshot->window[index] : snapshot->state;
}

}  // namespace

DiskWriter::Text* DiskWriter::find_open(RequestId request) {
  const auto text =
      std::ranges::find_if(texts_, [&](const Text& t) { return t.is_open && t.source.request == request; });
  return text == texts_.end() ? nullptr : &*text;
}

void DiskWriter::open(Source source) {
  const std::span<const TokenId> tokens = scheduler_.tokens(source.request);
  const size_t skipped = scheduler_.evaluated_count(source.request);
  disk::KeyedText keyed(source.owner.salt, tokens.first(skipped));
  Text& text = texts_.emplace_back(Text{std::move(source), std::move(keyed), tokens.size(), skipped});
  const disk::SharedLease& lease = text.source.lease;
  store_ = &lease->store();
  if (skipped > 0) text.gaps = store_->note_use(lease, text.keyed, scheduler_.shape(), skipped, text.time_of_use);
}

void DiskWriter::grow(Text& text, std::span<const TokenId> tokens) {
  const size_t before = text.keyed.size();
  if (tokens.size() <= before) return;
  text.keyed.append(tokens.subspan(before));
  for (size_t end = pages_for(before + 1) * kPageTokens; end <= tokens.size(); end += kPageTokens)
    text.due.push_back({text.keyed.key(Group::full, end)});
  if (before < text.prompt_size) add_carries(text);
}

// Snapshots are large, so those that lie close behind another are left out.
void DiskWriter::add_carries(Text& text) {
  if (!scheduler_.shape().needs_snapshots()) return;
  for (const auto& snapshot : scheduler_.tree().locate(text.source.owner, text.keyed.tokens()).snapshots) {
    const size_t length = snapshot.length;
    const bool is_end = !text.is_open && length == text.keyed.size() && length > text.start + 1;
    const size_t least_gain = is_end || length == text.source.last_boundary ? 1
                              : length + 1 == text.prompt_size              ? kTokensBeforeRepeat
                                                                            : kTokensBetweenCarries;
    if (length < text.last_snapshot + least_gain) continue;
    for (disk::EntryKey& key : text.keyed.snapshot_keys(scheduler_.shape(), length))
      text.due.push_back({std::move(key), length});
    text.last_snapshot = length;
  }
}

void DiskWriter::close(RequestId request, std::span<const TokenId> tokens) {
  Text* text = find_open(request);
  if (text == nullptr) return;
  grow(*text, tokens.first(scheduler_.tree().reach(text->source.owner, tokens).known));
  text->is_open = false;
  if (text->keyed.size() % kPageTokens != 0) text->due.push_back({text->keyed.key(Group::full, text->keyed.size())});
  add_carries(*text);
  if (std::ranges::count(texts_, false, &Text::is_open) > std::ptrdiff_t{kMostClosedTexts}) give_up_oldest(kTooSlow);
}

void DiskWriter::drop(RequestId request) {
  texts_.remove_if([&](const Text& text) { return text.source.request == request; });
}

void DiskWriter::drop_all() {
  for (const Text& text : std::exchange(texts_, {})) {
    if (!text.due.empty()) text.source.lease->store().statistics().dropped(text.due.size(), "Their device has failed.");
  }
}

void DiskWriter::give_up_oldest(std::string_view cause) {
  const auto oldest = std::ranges::find(texts_, false, &Text::is_open);
  oldest->source.lease->store().statistics().dropped(oldest->due.size(), cause);
  texts_.erase(oldest);
}

std::vector<RequestId> DiskWriter::open_requests() const {
  std::vector<RequestId> requests;
  for (const Text& text : texts_) {
    if (text.is_open) requests.push_back(text.source.request);
  }
  return requests;
}

void DiskWriter::note_use(Text& text) {
  const disk::SharedLease& lease = text.source.lease;
  text.time_of_use = disk::FileTime::clock::now();
  lease->store().note_use(lease, text.keyed, scheduler_.shape(), text.last_snapshot, text.time_of_use);
}

void DiskWriter::send(Text& text) {
  disk::Store& store = text.source.lease->store();
  const auto has_room = [&] {
    return !text.due.empty() && store.has_room(mover_.page_bytes(text.due.front().key.group));
  };
  if (!has_room()) return;
  const PrefixTree::Location location = scheduler_.tree().locate(text.source.owner, text.keyed.tokens());
  std::vector<GroupPage> expected;
  for (size_t i = 0; i < std::min(text.due.size(), kMostExpectedPages); ++i) {
    const Due& due = text.due[i];
    if (const auto page = page_for(location, due.key, due.snapshot_length)) expected.push_back({due.key.group, *page});
  }
  mover_.expect_exports(expected);
  for (; has_room(); text.due.pop_front()) {
    const disk::EntryKey& key = text.due.front().key;
    const std::optional<PageId> page = page_for(location, key, text.due.front().snapshot_length);
    if (!page) {
      store.statistics().dropped(1, "They left memory before the disk could take them.");
      continue;
    }
    store.write({text.source.lease, key, text.time_of_use, text.source.replaces}, mover_.page_bytes(key.group),
                [&](std::span<std::byte> bytes) {
                  mover_.export_page({key.group, *page}, key.tokens.size(), bytes);
                });
  }
}

void DiskWriter::advance() {
  for (auto next = texts_.begin(); next != texts_.end();) {
    Text& text = *next;
    const RequestId request = text.source.request;
    if (text.is_open) grow(text, scheduler_.tokens(request).first(scheduler_.evaluated_count(request)));
    if (disk::is_ready(text.gaps)) {
      std::vector<disk::EntryKey> gaps = text.gaps.get();
      for (; !gaps.empty(); gaps.pop_back()) text.due.push_front({std::move(gaps.back()), text.start});
    }
    send(text);
    const bool is_done = !text.is_open && text.due.empty() && !text.gaps.valid();
    if (is_done || (text.due.empty() && disk::FileTime::clock::now() - text.time_of_use > kUseIsNotedEvery))
      note_use(text);
    next = is_done ? texts_.erase(next) : std::next(next);
  }
}

void DiskWriter::flush(std::chrono::steady_clock::time_point deadline) {
  if (store_ == nullptr || (texts_.empty() && !store_->has_queued_writes())) return;
  advance();
  while (store_->await_writes(deadline) && !texts_.empty()) advance();
  while (!texts_.empty()) give_up_oldest(kTooSlow);
}

}  // namespace samovar
