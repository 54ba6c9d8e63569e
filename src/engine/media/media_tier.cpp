#include "engine/media/media_tier.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/media/stored_rows.h"

namespace samovar {

bool MediaTier::supply(RequestId id, const Request& request) {
  collect();
  const std::optional<size_t> wanted = scheduler_.wanted_media(id);
  if (const auto old = claims_.find(id); old != claims_.end() && old->second.input != wanted) release(id);
  if (!wanted) return false;
  Claim& claim = claims_.try_emplace(id, Claim{&request, *wanted, ++clock_}).first->second;
  if (claim.entry == nullptr) {
    if (!has_room_for(claim)) return false;
    claim.entry = &entries_.try_emplace(claim.key(), Entry{bytes_of(claim.media())}).first->second;
    ++claim.entry->users;
    evict_beyond_capacity();
  }
  if (claim.entry->failure) std::rethrow_exception(claim.entry->failure);
  if (claim.entry->is_pending()) return false;
  Encoded& encoded = claim.entry->encoded;
  scheduler_.set_media_rows(id, claim.input, encoded.rows.data(), encoder_->row_width());
  return std::exchange(encoded.is_new, false);
}

bool MediaTier::has_room_for(const Claim& claim) const {
  const auto is_ahead = [&](const auto& other) {
    return other.second.entry == nullptr && other.second.asked_at < claim.asked_at;
  };
  if (std::ranges::any_of(claims_, is_ahead)) return false;
  const Key own = claim.key();
  size_t held_by_others = 0;
  for (const auto& [key, entry] : entries_) held_by_others += entry.users > 0 && key != own ? entry.bytes : 0;
  return held_by_others == 0 || held_by_others + bytes_of(claim.media()) <= capacity_;
}

bool MediaTier::is_pending(RequestId id) const {
  const auto claim = claims_.find(id);
  return claim != claims_.end() && claim->second.entry != nullptr && claim->second.entry->is_pending();
}

void MediaTier::release(RequestId id) {
  const auto node = claims_.extract(id);
  if (!node || node.mapped().entry == nullptr) return;
  const Claim& claim = node.mapped();
  scheduler_.set_media_rows(id, claim.input, nullptr, 0);
  claim.entry->last_use = ++clock_;
  if (--claim.entry->users > 0 || !claim.entry->encoded.rows.empty()) return;
  if (job_.valid() && claim.key() == job_key_) stop_.request_stop();
  entries_.erase(claim.key());
}

// The tenant with the most idle rows loses those that it used longest ago.
void MediaTier::evict_beyond_capacity() {
  size_t total = 0;
  std::map<TenantId, size_t> idle;
  for (const auto& [key, entry] : entries_) {
    total += entry.bytes;
    if (entry.users == 0) idle[key.first.tenant] += entry.bytes;
  }
  const auto urgency = [&](const auto& each) {
    const auto& [key, entry] = each;
    return std::pair(entry.users > 0 ? 0 : idle[key.first.tenant], SIZE_MAX - entry.last_use);
  };
  while (total > capacity_) {
    const auto victim = std::ranges::max_element(entries_, {}, urgency);
    if (victim->second.users > 0) return;
    total -= victim->second.bytes;
    idle[victim->first.first.tenant] -= victim->second.bytes;
    entries_.erase(victim);
  }
}

// A job that was stopped may give no rows. If its picture is wanted again by then, it is still pending.
void MediaTier::collect() {
  if (!disk::is_ready(job_)) return;
  std::future<Encoded> job = std::move(job_);
  const auto entry = entries_.find(job_key_);
  if (entry == entries_.end()) return;
  try {
    entry->second.encoded = job.get();
  } catch (const std::exception&) {
    entry->second.failure = std::current_exception();
  }
}

void MediaTier::advance() {
  collect();
  if (!job_.valid()) start_next();
}

// Takes the pending picture that was asked for first, of the tenant whose last turn is longest ago.
void MediaTier::start_next() {
  const auto rank = [&](const Claim& claim) {
    return std::pair(last_turn_[claim.request->owner.tenant], claim.asked_at);
  };
  const Claim* next = nullptr;
  for (const auto& [id, claim] : claims_) {
    if (is_pending(id) && (next == nullptr || rank(claim) < rank(*next))) next = &claim;
  }
  if (next == nullptr) return;
  const Request& request = *next->request;
  last_turn_[request.owner.tenant] = ++clock_;
  job_key_ = next->key();
  stop_ = {};
  const auto work = [&encoder = *encoder_, media = next->media(), lease = request.disk_lease, stop = stop_.get_token(),
                     name = fmt::format("{} {}", request.owner.salt, next->media().digest)]() mutable {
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
    next->entry->failure = std::make_exception_ptr(std::bad_alloc());
  }
}

}  // namespace samovar
