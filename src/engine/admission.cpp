// Admission and preemption: the part of the scheduler that decides which requests run. It shares the batch's places
// (SchedulerOptions::parallel) and the KV cache's pages fairly between tenants.
//
// The tenant with the fewest running requests is admitted next. If there is no room, and another tenant has at least
// two more running, that tenant's newest request is preempted at once. Where that is not enough, as with one place or
// one huge request, tenants get time slices. A slice is measured in new tokens, so a request always makes progress
// before its slice ends.
#include <algorithm>
#include <tuple>

#include "engine/scheduler.h"

namespace samovar {
namespace {

constexpr size_t kTimeSliceTokens = 128;           // a time slice, in generated tokens
constexpr size_t kPrefillTokensPerSliceToken = 8;  // this many prefilled tokens count as one generated token
constexpr size_t kHeldStepsPerSliceToken = 8;   // so do this many held steps, or a slow grammar could stretch a slice
constexpr size_t kLostTokensPerSliceToken = 4;  // a slice is one token longer for this many that must be recomputed

}  // namespace

size_t Scheduler::resume_state_cost() const {
  size_t count = 0;
  for (const Sequence* sequence : running_)
    count += options_.shape.resume_state_cost(sequence->tokens.size(), options_.limits.rows);
  return count;
}

// The pages that running sequences are guaranteed, beyond the full-attention pages that they already hold.
size_t Scheduler::pages_promised() const {
  size_t count = resume_state_cost();
  for (const Sequence* sequence : running_) {
    count += pages_for(sequence->tokens.size()) - sequence->path.pages().size();
    if (is_due_to_shift(*sequence)) count += shared_page_count(*sequence);
  }
  return count;
}

// The pages that admitting a sequence would take from the pool. A prefix that running sequences hold is free, unless
// the sequence is shifted or about to be, and so needs its own copies.
size_t Scheduler::pages_needed(const Sequence& waiting) const {
  const size_t size = waiting.tokens.size();
  const size_t whole = pages_for(size) + options_.shape.resume_state_cost(size, options_.limits.rows);
  if (waiting.is_shifted() || !waiting.overflow.empty()) return whole - waiting.path.pages().size();
  const size_t skipped = tree_.match_prefix(waiting.owner, waiting.reusable()).resumable;
  return whole - tree_.pages_in_use(waiting.owner, waiting.reusable().first(skipped));
}

size_t Scheduler::pages_missing(const Sequence& waiting) const {
  const size_t wanted = pages_promised() + pages_needed(waiting);
  return wanted - std::min(wanted, tree_.available());
}

std::map<TenantId, Scheduler::TenantUsage> Scheduler::usage_by_tenant() const {
  std::map<TenantId, TenantUsage> usages;
  for (const Sequence* sequence : waiting_) usages.try_emplace(sequence->owner.tenant);
  for (const Sequence* sequence : running_) {
    TenantUsage& usage = usages[sequence->owner.tenant];
    ++usage.places;
    usage.pages += pages_for(sequence->tokens.size());
  }
  return usages;
}

bool Scheduler::may_start(const Sequence& waiting) const {
  const auto leader = waiting.starts_after ? sequences_.find(*waiting.starts_after) : sequences_.end();
  return !waiting.is_held && (leader == sequences_.end() || leader->second.has_generated);
}

// The next request to admit. One that waits for pages blocks those behind it, so that it cannot starve, unless its
// tenant has something running and would exceed an even share of the pool.
Scheduler::Sequence* Scheduler::next_in_line() {
  if (waiting_.empty()) return nullptr;
  const std::map<TenantId, TenantUsage> usages = usage_by_tenant();
  std::set<TenantId> tenants;
  std::vector<Sequence*> firsts;  // each tenant's first waiting request
  for (Sequence* sequence : waiting_) {
    if (may_start(*sequence) && tenants.insert(sequence->owner.tenant).second) firsts.push_back(sequence);
  }
  std::ranges::stable_sort(firsts, {}, [&](const Sequence* sequence) {
    return std::tuple(usages.at(sequence->owner.tenant).places, last_slice_[sequence->owner.tenant]);
  });
  const auto next = std::ranges::find_if(firsts, [&](const Sequence* sequence) {
    const TenantUsage& usage = usages.at(sequence->owner.tenant);
    return usage.places == 0 || usage.pages + pages_needed(*sequence) <= options_.limits.pages / usages.size() ||
           pages_missing(*sequence) == 0;
  });
  return next == firsts.end() ? nullptr : *next;
}

// The newest sequence of the tenant that has the most running.
Scheduler::Sequence& Scheduler::newest_of_busiest_tenant() const {
  const std::map<TenantId, TenantUsage> usages = usage_by_tenant();
  return **std::ranges::max_element(running_.rbegin(), running_.rend(), {},
                                    [&](const Sequence* sequence) { return usages.at(sequence->owner.tenant).places; });
}

// The more that preemption would lose, the longer the slice. With full attention only, evicting pages loses just the
// sequence's end. A sequence that needs snapshots may lose everything, and a shifted one always does.
bool Scheduler::has_used_time_slice(const Sequence& sequence, size_t evicted_pages) const {
  size_t lost = evicted_pages == 0 ? 0 : sequence.dropped.size() + sequence.tokens.size() + sequence.overflow.size();
  if (!sequence.is_shifted() && !options_.shape.needs_snapshots()) lost = std::min(lost, evicted_pages * kPageTokens);
  const Sequence::TimeSlice& slice = sequence.slice;
  const size_t used =
      slice.generated + slice.prompt_tokens / kPrefillTokensPerSliceToken + slice.held_steps / kHeldStepsPerSliceToken;
  return used >= kTimeSliceTokens + lost / kLostTokensPerSliceToken;
}

// The running sequence of another tenant to preempt in favour of `waiting`, or null if `waiting` must go on waiting.
Scheduler::Sequence* Scheduler::preemption_victim_for(const Sequence& waiting, size_t missing_pages) const {
  if (running_.empty()) return nullptr;
  const std::map<TenantId, TenantUsage> usages = usage_by_tenant();
  const size_t places = usages.at(waiting.owner.tenant).places;
  Sequence& newest = newest_of_busiest_tenant();
  if (usages.at(newest.owner.tenant).places >= places + 2) return &newest;
  if (places > 0) return nullptr;
  if (missing_pages > 0) {
    Sequence* longest = std::ranges::max(running_, {}, [](const Sequence* s) { return s->tokens.size(); });
    return has_used_time_slice(*longest, missing_pages) ? longest : nullptr;
  }
  const auto oldest = std::ranges::find_if(running_, [&](const Sequence* s) { return has_used_time_slice(*s, 0); });
  return oldest == running_.end() ? nullptr : *oldest;
}

// The sequence's pages go to the prefix cache. A shifted sequence's pages cannot be cached, so it keeps them until
// another request needs them.
void Scheduler::preempt(Sequence& sequence) {
  waiting_.push_front(&sequence);
  std::erase(running_, &sequence);
  if (!sequence.is_shifted()) release(sequence);
  sequence.reuses_cache = true;
  sequence.is_paused = false;
  ++preemptions_;
}

// Releases the pages of one waiting, shifted sequence other than `needy`. Returns false if there is none.
bool Scheduler::take_pages_from_waiting(const Sequence* needy) {
  const auto holder = std::ranges::find_if(waiting_, [&](const Sequence* s) { return s->is_shifted() && s != needy; });
  if (holder == waiting_.end()) return false;
  release(**holder);
  return true;
}

std::vector<RequestId> Scheduler::make_room() {
  std::vector<RequestId> preempted;
  // Running sequences have grown beyond the pool.
  while (pages_promised() > tree_.available()) {
    if (take_pages_from_waiting(nullptr)) continue;
    Sequence& sequence = newest_of_busiest_tenant();
    preempt(sequence);
    preempted.push_back(sequence.request);
  }
  // A waiting tenant is owed room.
  while (const Sequence* next = next_in_line()) {
    const size_t missing = pages_missing(*next);
    const bool has_place = running_.size() < options_.parallel;
    if (has_place && missing == 0) break;
    Sequence* victim = preemption_victim_for(*next, missing);
    if (missing > 0 && (has_place || victim != nullptr) && take_pages_from_waiting(next)) continue;
    if (victim == nullptr) break;
    last_slice_[victim->owner.tenant] = ++slice_clock_;
    preempt(*victim);
    preempted.push_back(victim->request);
  }
  return preempted;
}

std::vector<RequestId> Scheduler::admit() {
  for (Sequence* sequence : running_) {
    if (!sequence->is_paused) skip_cached_prefix(*sequence);
  }
  std::vector<RequestId> admitted;
  while (running_.size() < options_.parallel) {
    Sequence* sequence = next_in_line();
    if (sequence == nullptr || pages_missing(*sequence) > 0) break;
    waiting_.remove(sequence);
    if (options_.shape.needs_snapshots()) add_branch_points(*sequence);
    running_.push_back(sequence);
    sequence->slice = {};
    last_slice_[sequence->owner.tenant] = ++slice_clock_;
    skip_cached_prefix(*sequence);
    admitted.push_back(sequence->request);
  }
  return admitted;
}

}  // namespace samovar
