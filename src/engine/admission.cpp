// The part of the scheduler that decides who runs: it shares the places and the pages between tenants.
//
// The tenant with the fewest running requests goes next. If there is no room for it, a tenant that has two more running
// gives up its newest at once. Where that is not enough, as with one place or one huge request, tenants take turns. A
// turn is measured in new tokens, so whoever is preempted has always come closer to its end.
#include <algorithm>
#include <tuple>

#include "engine/scheduler.h"

namespace samovar {
namespace {

constexpr size_t kTurnTokens = 128;          // that a request generates before another tenant may have its room
constexpr size_t kPromptTokensForOne = 8;    // that count as one generated token
constexpr size_t kHeldStepsForOne = 8;       // likewise, so that a slow grammar cannot stretch a turn
constexpr size_t kLostTokensForOneMore = 4;  // a turn is longer if tokens must be computed again after it

}  // namespace

size_t Scheduler::resume_state_cost() const {
  size_t count = 0;
  for (const Sequence* sequence : running_)
    count += options_.shape.resume_state_cost(sequence->tokens.size(), options_.limits.rows);
  return count;
}

size_t Scheduler::pages_promised() const {
  size_t count = resume_state_cost();
  for (const Sequence* sequence : running_) {
    count += pages_for(sequence->tokens.size()) - sequence->path.pages().size();
    if (is_due_to_shift(*sequence)) count += shared_page_count(*sequence);
  }
  return count;
}

// A sequence that is on its way to a shift will need pages of its own for what it shares.
size_t Scheduler::pages_needed(const Sequence& waiting) const {
  const size_t size = waiting.tokens.size();
  const size_t whole = pages_for(size) + options_.shape.resume_state_cost(size, options_.limits.rows);
  if (waiting.is_shifted() || !waiting.overflow.empty()) return whole - waiting.path.pages().size();
  const size_t skipped = tree_.reach(waiting.owner, waiting.reusable()).resumable;
  return whole - tree_.pages_in_use(waiting.owner, waiting.reusable().first(skipped));
}

size_t Scheduler::pages_missing(const Sequence& waiting) const {
  const size_t wanted = pages_promised() + pages_needed(waiting);
  return wanted - std::min(wanted, tree_.available());
}

std::map<TenantId, Scheduler::Usage> Scheduler::usage_by_tenant() const {
  std::map<TenantId, Usage> usages;
  for (const Sequence* sequence : waiting_) usages.try_emplace(sequence->owner.tenant);
  for (const Sequence* sequence : running_) {
    Usage& usage = usages[sequence->owner.tenant];
    ++usage.places;
    usage.pages += pages_for(sequence->tokens.size());
  }
  return usages;
}

bool Scheduler::may_start(const Sequence& waiting) const {
  const auto leader = waiting.starts_after ? sequences_.find(*waiting.starts_after) : sequences_.end();
  return !waiting.is_held && (leader == sequences_.end() || leader->second.has_generated);
}

// Nobody passes a request that waits for pages, unless its tenant already runs and would exceed an even share of them.
Scheduler::Sequence* Scheduler::next_in_line() {
  if (waiting_.empty()) return nullptr;
  const std::map<TenantId, Usage> usages = usage_by_tenant();
  std::set<TenantId> tenants;
  std::vector<Sequence*> firsts;  // of each tenant
  for (Sequence* sequence : waiting_) {
    if (may_start(*sequence) && tenants.insert(sequence->owner.tenant).second) firsts.push_back(sequence);
  }
  std::ranges::stable_sort(firsts, {}, [&](const Sequence* sequence) {
    return std::tuple(usages.at(sequence->owner.tenant).places, last_turn_[sequence->owner.tenant]);
  });
  const auto next = std::ranges::find_if(firsts, [&](const Sequence* sequence) {
    const Usage& usage = usages.at(sequence->owner.tenant);
    return usage.places == 0 || usage.pages + pages_needed(*sequence) <= options_.limits.pages / usages.size() ||
           pages_missing(*sequence) == 0;
  });
  return next == firsts.end() ? nullptr : *next;
}

// The newest sequence of the tenant that has the most running.
Scheduler::Sequence& Scheduler::most_dispensable() const {
  const std::map<TenantId, Usage> usages = usage_by_tenant();
  return **std::ranges::max_element(running_.rbegin(), running_.rend(), {},
                                    [&](const Sequence* sequence) { return usages.at(sequence->owner.tenant).places; });
}

// Evicting pages costs a plain text only its end. One with snapshots may lose all, and a shifted one does.
bool Scheduler::has_had_its_turn(const Sequence& sequence, size_t evicted_pages) const {
  size_t lost = evicted_pages == 0 ? 0 : sequence.dropped.size() + sequence.tokens.size() + sequence.overflow.size();
  if (!sequence.is_shifted() && !options_.shape.needs_snapshots()) lost = std::min(lost, evicted_pages * kPageTokens);
  const Sequence::Turn& turn = sequence.turn;
  const size_t used = turn.generated + turn.prompt_tokens / kPromptTokensForOne + turn.held_steps / kHeldStepsForOne;
  return used >= kTurnTokens + lost / kLostTokensForOneMore;
}

// The running sequence of another tenant that must now make way for this one, if there is any.
Scheduler::Sequence* Scheduler::rival_of(const Sequence& waiting, size_t missing_pages) const {
  if (running_.empty()) return nullptr;
  const std::map<TenantId, Usage> usages = usage_by_tenant();
  const size_t places = usages.at(waiting.owner.tenant).places;
  Sequence& dispensable = most_dispensable();
  if (usages.at(dispensable.owner.tenant).places >= places + 2) return &dispensable;
  if (places > 0) return nullptr;
  if (missing_pages > 0) {
    Sequence* longest = std::ranges::max(running_, {}, [](const Sequence* s) { return s->tokens.size(); });
    return has_had_its_turn(*longest, missing_pages) ? longest : nullptr;
  }
  const auto oldest = std::ranges::find_if(running_, [&](const Sequence* s) { return has_had_its_turn(*s, 0); });
  return oldest == running_.end() ? nullptr : *oldest;
}

// The tree cannot keep a shifted sequence's pages, so it holds on to them until they are needed.
void Scheduler::preempt(Sequence& sequence) {
  waiting_.push_front(&sequence);
  std::erase(running_, &sequence);
  if (!sequence.is_shifted()) release(sequence);
  sequence.reuses_cache = true;
  sequence.is_paused = false;
  ++preemptions_;
}

// Returns false if no waiting sequence holds pages, apart from the one that needs them.
bool Scheduler::take_pages_from_waiting(const Sequence* needy) {
  const auto holder = std::ranges::find_if(waiting_, [&](const Sequence* s) { return s->is_shifted() && s != needy; });
  if (holder == waiting_.end()) return false;
  release(**holder);
  return true;
}

std::vector<RequestId> Scheduler::make_room() {
  std::vector<RequestId> preempted;
  while (pages_promised() > tree_.available()) {
    if (take_pages_from_waiting(nullptr)) continue;
    Sequence& sequence = most_dispensable();
    preempt(sequence);
    preempted.push_back(sequence.request);
  }
  while (const Sequence* next = next_in_line()) {
    const size_t missing = pages_missing(*next);
    const bool has_place = running_.size() < options_.parallel;
    if (has_place && missing == 0) break;
    Sequence* rival = rival_of(*next, missing);
    if (missing > 0 && (has_place || rival != nullptr) && take_pages_from_waiting(next)) continue;
    if (rival == nullptr) break;
    last_turn_[rival->owner.tenant] = ++turn_count_;
    preempt(*rival);
    preempted.push_back(rival->request);
  }
  return preempted;
}

std::vector<RequestId> Scheduler::admit() {
  for (Sequence* sequence : running_) {
    if (!sequence->is_paused) skip_ahead(*sequence);
  }
  std::vector<RequestId> admitted;
  while (running_.size() < options_.parallel) {
    Sequence* sequence = next_in_line();
    if (sequence == nullptr || pages_missing(*sequence) > 0) break;
    waiting_.remove(sequence);
    if (options_.shape.needs_snapshots()) mark_branch_points(*sequence);
    running_.push_back(sequence);
    sequence->turn = {};
    last_turn_[sequence->owner.tenant] = ++turn_count_;
    skip_ahead(*sequence);
    admitted.push_back(sequence->request);
  }
  return admitted;
}

}  // namespace samovar
