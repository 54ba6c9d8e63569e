#include "engine/media/media_tier.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/media/stored_rows.h"

namespace samovar {

// A request takes all that its next step needs, or nothing, so two requests never wait for each other's memory.
size_t MediaTier::supply(RequestId id, const Request& request) {
  collect();
  Holder& holder = holders_[id];
  holder.request = &request;
  std::vector<size_t> wanted = scheduler_.wanted_media(id);
  if (!has_room_for(holder, wanted)) wanted.clear();
  for (auto next = holder.entries.begin(); next != holder.entries.end();) {
    const size_t input = (next++)->first;
    if (!std::ranges::binary_search(wanted, input)) let_go(id, holder, input);
  }
  size_t encoded_count = 0;
  for (const size_t input : wanted) {
    hold(holder, input);
    Entry& entry = holder.entries.at(input)->second;
    if (entry.failure) std::rethrow_exception(entry.failure);
    if (entry.is_pending()) continue;
    scheduler_.set_media_rows(id, input, entry.encoded.rows.data(), encoder_->row_width());
    if (std::exchange(entry.encoded.is_new, false)) ++encoded_count;
  }
  return encoded_count;
}

bool MediaTier::is_pending(RequestId id) const {
  const auto holder = holders_.find(id);
  return holder != holders_.end() && holder->second.first_pending().has_value();
}

std::optional<size_t> MediaTier::Holder::first_pending() const {
  for (const auto& [input, entry] : entries) {
    if (entry->second.is_pending()) return input;
  }
  return std::nullopt;
}

bool MediaTier::has_room_for(const Holder& holder, std::span<const size_t> wanted) const {
  size_t held = 0;
  size_t added = 0;
  for (const size_t input : wanted) {
    const MediaInput& media = holder.request->media[input];
    const auto entry = entries_.find({holder.request->owner, media.digest});
    if (entry == entries_.end() || entry->second.users == 0) added += bytes_of(media);
  }
  if (added == 0) return true;
  for (const auto& [key, entry] : entries_) held += entry.users > 0 ? entry.bytes : 0;
  const auto holds_any = [&](const auto& other) { return &other.second != &holder && !other.second.entries.empty(); };
  return held + added <= capacity_ || std::ranges::none_of(holders_, holds_any);
}

void MediaTier::hold(Holder& holder, size_t input) {
  if (holder.entries.contains(input)) return;
  const MediaInput& media = holder.request->media[input];
  const auto entry = entries_.try_emplace({holder.request->owner, media.digest}, Entry{bytes_of(media)}).first;
  holder.entries.emplace(input, entry);
  ++entry->second.users;
  evict_beyond_capacity();
}

void MediaTier::let_go(RequestId id, Holder& holder, size_t input) {
  scheduler_.set_media_rows(id, input, nullptr, 0);
  const auto held = holder.entries.extract(input).mapped();
  auto& [key, entry] = *held;
  entry.last_use = ++clock_;
  if (--entry.users > 0 || !entry.encoded.rows.empty()) return;
  if (job_.valid() && key == job_key_) stop_.request_stop();
  entries_.erase(held);
}

void MediaTier::release(RequestId id) {
  const auto holder = holders_.find(id);
  if (holder == holders_.end()) return;
  while (!holder->second.entries.empty()) let_go(id, holder->second, holder->second.entries.begin()->first);
  holders_.erase(holder);
}

// The tenant with the most idle rows loses those that it used longest ago.
void MediaTier::evict_beyond_capacity() {
  size_t total = 0;
  std::map<TenantId, size_t> idle;
  for (const auto& [key, entry] : entries_) {
    total += entry.bytes;
    if (entry.users == 0) idle[key.first.tenant] += entry.bytes;
  }
  const auto claim = [&](const Entries::value_type& each) {
    const auto& [key, entry] = each;
    return std::pair(entry.users > 0 ? 0 : idle[key.first.tenant], SIZE_MAX - entry.last_use);
  };
  while (total > capacity_) {
    const auto victim = std::ranges::max_element(entries_, {}, claim);
    if (victim->second.users > 0) return;
    total -= victim->second.bytes;
    idle[victim->first.first.tenant] -= victim->second.bytes;
    entries_.erase(victim);
  }
}

// A job that was stopped may give no rows. If its picture is wanted again by then, it is still pending. Rows that no
// request waits for any more are kept, since a client that has timed out will try again.
void MediaTier::collect() {
  if (!disk::is_ready(job_)) return;
  std::future<Encoded> job = std::move(job_);
  Entry& entry = entries_[job_key_];
  try {
    entry.encoded = job.get();
  } catch (const std::exception&) {
    entry.failure = std::current_exception();
  }
  if (entry.encoded.rows.empty()) {
    if (entry.users == 0) entries_.erase(job_key_);
    return;
  }
  entry.bytes = entry.encoded.rows.size() * sizeof(float);
  entry.last_use = ++clock_;
  evict_beyond_capacity();
}

void MediaTier::advance() {
  collect();
  if (!job_.valid()) start_next();
}

// Takes the first pending picture of the oldest request, of the tenant whose last turn is longest ago.
void MediaTier::start_next() {
  const Request* request = nullptr;
  const MediaInput* input = nullptr;
  for (const auto& [id, holder] : holders_) {
    const std::optional<size_t> pending = holder.first_pending();
    if (!pending) continue;
    if (request != nullptr && last_turn_[request->owner.tenant] <= last_turn_[holder.request->owner.tenant]) continue;
    request = holder.request;
    input = &request->media[*pending];
  }
  if (request == nullptr) return;
  last_turn_[request->owner.tenant] = ++clock_;
  job_key_ = {request->owner, input->digest};
  stop_ = {};
  const auto work = [&encoder = *encoder_, media = *input, lease = request->disk_lease, stop = stop_.get_token(),
                     name = fmt::format("{} {}", request->owner.salt, input->digest)]() mutable {
    const disk::SharedLease disk = std::move(lease);
    const size_t count = media.row_count * encoder.row_width();
    Encoded encoded{disk ? read_stored_rows(disk, name, count) : std::vector<float>()};
    if (encoded.rows.empty()) encoded = {encoder.encode(media, stop), true};
    if (encoded.rows.empty() && stop.stop_requested()) return Encoded();
    ensure(encoded.rows.size() == count, "an encoder gives a picture's rows");
    if (!all_finite(encoded.rows)) fail("The vision tower's output is not a number. Its weights may be damaged.");
    if (disk) store_rows(disk, name, encoded.rows);
    return encoded;
  };
  try {
    job_ = std::async(std::launch::async, work);
  } catch (const std::system_error&) {
    entries_.at(job_key_).failure = std::make_exception_ptr(std::bad_alloc());
  }
}

}  // namespace samovar
