#include "engine/scheduler.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kOldestFirstEvery = 4;     // in steps; without it, a stream of short prompts would starve a long one
constexpr size_t kSnapshotInterval = 2048;  // prompt tokens between regular snapshots
constexpr size_t kMinBranchTokens = 32;     // a branch point gets a snapshot only if that saves this many tokens

}  // namespace

Scheduler::Scheduler(const SchedulerOptions& options) : options_(options), tree_(options.limits.pages, options.shape) {
  const BackendLimits& limits = options.limits;
  ensure(limits.pages >= pages_for(limits.context) + options.shape.resume_state_cost(limits.context, limits.rows),
         "the pool holds a whole context");
  ensure(options.parallel >= 1 && options.parallel <= limits.outputs && limits.outputs <= limits.rows,
         "a step holds a token of every sequence");
  ensure(options.is_causal || limits.outputs >= limits.context + options.parallel, "a step holds a whole input");
}

void Scheduler::add(RequestId request, Prompt prompt) {
  ensure(prompt.first_output < prompt.tokens.size() && prompt.tokens.size() <= options_.limits.context,
         "a prompt fits and gives logits");
  Sequence sequence{request,
                    prompt.owner,
                    std::move(prompt.tokens),
                    prompt.first_output,
                    PrefixTree::Path(prompt.owner),
                    prompt.reuses_cache,
                    prompt.saves_snapshots,
                    prompt.second_segment,
                    prompt.shift_keep_tokens,
                    prompt.starts_after,
                    std::move(prompt.media)};
  if (options_.shape.needs_snapshots() && prompt.saves_snapshots) {
    sequence.snapshot_points = {prompt.boundaries.begin(), prompt.boundaries.end()};
    if (!sequence.snapshot_points.empty()) sequence.last_boundary = *sequence.snapshot_points.rbegin();
    sequence.snapshot_points.insert(sequence.tokens.size() - 1);
    for (size_t point = kSnapshotInterval; point < sequence.tokens.size(); point += kSnapshotInterval)
      sequence.snapshot_points.insert(point);
  }
  // The list node is allocated first, so that nothing can throw once the sequence is in the map.
  std::list<Sequence*> node(1);
  node.front() = &sequences_.emplace(request, std::move(sequence)).first->second;
  waiting_.splice(waiting_.end(), node);
}

// The next span, if the sequence's next chunk could reach it.
const MediaSpan* Scheduler::span_in_reach(const Sequence& sequence) const {
  const MediaSpan* span = sequence.media.next_span(sequence.path.length());
  return span != nullptr && span->first_slot < sequence.path.length() + options_.limits.rows ? span : nullptr;
}

bool Scheduler::awaits_media(const Sequence& sequence) const {
  const MediaSpan* span = span_in_reach(sequence);
  return span != nullptr && span->rows == nullptr;
}

// A sequence that waits for another must hold no rows, since the other may need their memory.
std::optional<size_t> Scheduler::wanted_media(RequestId request) const {
  const Sequence& sequence = sequences_.at(request);
  const MediaSpan* span = span_in_reach(sequence);
  if (span == nullptr || sequence.is_paused || std::ranges::count(running_, &sequence) == 0 ||
      awaits_snapshot(sequence))
    return std::nullopt;
  return sequence.media.input_of(*span);
}

void Scheduler::append(RequestId request, TokenId token) {
  Sequence& sequence = sequences_.at(request);
  const bool is_full = sequence.tokens.size() == options_.limits.context;
  ensure(!is_full || sequence.shift_keep_tokens.has_value(), "a sequence stays within the context");
  const size_t next = sequence.accepted;
  if (next > 0 && next < sequence.draft_run.size() && sequence.draft_run[next] == token) {
    ++sequence.accepted;
  } else {
    commit_accepted(sequence);
  }
  sequence.first_output = sequence.tokens.size();
  (is_full ? sequence.overflow : sequence.tokens).push_back(token);
  sequence.is_held = false;
  sequence.has_generated = true;
  ++sequence.slice.generated;
}

void Scheduler::hold(RequestId request) {
  Sequence& sequence = sequences_.at(request);
  commit_accepted(sequence);
  sequence.is_held = true;
}

// A step that prefills is compute-bound: a draft token would cost as much as any other, and delay every request.
size_t Scheduler::draft_room() const {
  const auto prefills = [&](const Sequence* s) { return !s->is_in_decode_phase() && !awaits_media(*s); };
  if (std::ranges::any_of(running_, prefills)) return 0;
  const size_t outputs = options_.limits.outputs - running_.size();
  return options_.shape.has_states() ? std::min(outputs, options_.limits.draft_rows) : outputs;
}

size_t Scheduler::begin_drafts() {
  for (Sequence* sequence : running_) {
    if (sequence->is_decoding()) tree_.reserve(sequence->path, sequence->tokens.size());
  }
  return draft_room();
}

size_t Scheduler::reserve_draft(RequestId request, size_t most) {
  Sequence& sequence = sequences_.at(request);
  const size_t size = sequence.tokens.size();
  return tree_.reserve_free(sequence.path, size + std::min(most, options_.limits.context - size)) - size;
}

Run Scheduler::decode_run(RequestId request) const {
  const Sequence& sequence = sequences_.at(request);
  return run_of(sequence, sequence.path.length(), sequence.tokens.size());
}

void Scheduler::propose(RequestId request, std::span<const TokenId> draft) {
  Sequence& sequence = sequences_.at(request);
  sequence.draft_run.assign(1, sequence.tokens.back());
  sequence.draft_run.insert(sequence.draft_run.end(), draft.begin(), draft.end());
}

bool Scheduler::is_valid(const Output& output) const {
  return !output.is_drafted || sequences_.at(output.request).accepted > 0;
}

// Ends a draft: adds its accepted tokens to the prefix tree, and has the next step apply them to the recurrent state.
void Scheduler::commit_accepted(Sequence& sequence) {
  if (sequence.accepted > 1 && options_.shape.has_states()) {
    replays_.push_back({sequence.path.state(), sequence.first_draft_row, sequence.accepted - 1});
  }
  if (sequence.accepted > 0) {
    tree_.trim(sequence.path, sequence.path.length() + sequence.accepted);
    tree_.extend(sequence.path, {std::span(sequence.draft_run).first(sequence.accepted), {}});
  }
  sequence.accepted = 0;
  sequence.draft_run.clear();
}

void Scheduler::release(Sequence& sequence) {
  tree_.release(sequence.path);
  sequence.last_snapshot = 0;
  if (sequence.is_shifted()) undo_shifts(sequence);
}

CacheText Scheduler::remove(RequestId request, Cache cache) {
  Sequence& sequence = sequences_.at(request);
  commit_accepted(sequence);
  if (cache == Cache::forget) tree_.forget(sequence.path);
  if (sequence.saves_snapshots) {
    tree_.release(sequence.path);
  } else {
    tree_.abandon(sequence.path);
  }
  std::erase(running_, &sequence);
  waiting_.remove(&sequence);
  const std::span<const MediaStart> media = sequence.media.starts();
  CacheText text{std::move(sequence.tokens), {media.begin(), media.end()}};
  sequences_.erase(request);
  return text;
}

bool Scheduler::anyone_decoding() const { return std::ranges::any_of(running_, &Sequence::is_in_decode_phase); }

// A shifted sequence keeps its pages while it is preempted, and so may look ready to decode.
bool Scheduler::is_decoding(RequestId request) const {
  const Sequence& sequence = sequences_.at(request);
  return sequence.is_decoding() && std::ranges::count(running_, &sequence) > 0;
}

PrefixTree::Path& Scheduler::pause(RequestId request) {
  Sequence& sequence = sequences_.at(request);
  sequence.is_paused = true;
  return sequence.path;
}

void Scheduler::resume(RequestId request, size_t known) {
  Sequence& sequence = sequences_.at(request);
  sequence.is_paused = false;
  sequence.last_snapshot = sequence.path.length();
  if (options_.shape.needs_snapshots() && known >= sequence.path.length() + kMinBranchTokens)
    sequence.snapshot_points.insert(known);
  skip_cached_prefix(sequence);
}

void Scheduler::skip_cached_prefix(Sequence& sequence) {
  const size_t before = sequence.path.length();
  tree_.skip_cached_prefix(sequence.path, sequence.reusable());
  if (sequence.path.length() > before) sequence.last_snapshot = sequence.path.length();
  sequence.snapshot_points.erase(sequence.snapshot_points.begin(),
                                 sequence.snapshot_points.upper_bound(sequence.path.length()));
}

// Where one sequence branches off another, a third is likely to, so that length becomes a snapshot point. If a running
// sequence has yet to prefill that far, it makes the snapshot, and this one waits for it.
void Scheduler::add_branch_points(Sequence& sequence) {
  const PrefixTree::PrefixMatch match = tree_.match_prefix(sequence.owner, sequence.reusable());
  size_t least = match.resumable + kMinBranchTokens;
  if (match.cached >= least) sequence.snapshot_points.insert(match.cached);
  sequence.awaited_snapshot.reset();
  for (const Sequence* other : running_) {
    const size_t shared = other->owner == sequence.owner ? common_length(other->text(), sequence.reusable()) : 0;
    if (shared < least || shared <= other->path.length()) continue;
    sequence.awaited_snapshot = {other->request, shared};
    least = shared + 1;
  }
  if (sequence.awaited_snapshot)
    sequences_.at(sequence.awaited_snapshot->producer).snapshot_points.insert(sequence.awaited_snapshot->length);
}

// The order in which prompts get the prefill budget: round robin between tenants, and within a tenant the shortest
// remainder first. Every few steps the oldest prompt goes first.
std::vector<Scheduler::Sequence*> Scheduler::prefill_order() {
  std::vector<Sequence*> prompts;
  std::ranges::copy_if(running_, std::back_inserter(prompts), [&](const Sequence* s) {
    return !s->is_in_decode_phase() && !s->is_paused && !awaits_media(*s);
  });
  if (prompts.empty()) return prompts;
  const auto first = prompts.begin() + (++step_count_ % kOldestFirstEvery == 0 ? 1 : 0);
  std::ranges::stable_sort(first, prompts.end(), {}, [&](const Sequence* sequence) {
    return std::tuple(last_prefill_step_[sequence->owner.tenant], sequence->remaining());
  });
  last_prefill_step_[prompts.front()->owner.tenant] = step_count_;
  return prompts;
}

bool Scheduler::awaits_snapshot(const Sequence& sequence) const {
  if (!sequence.awaited_snapshot) return false;
  const auto [request, length] = *sequence.awaited_snapshot;
  const auto producer = sequences_.find(request);
  return producer != sequences_.end() && sequence.path.length() < length &&
         producer->second.snapshot_points.contains(length);
}

// Whether another sequence is about to compute this one's next tokens, so that waiting turns them into a cache hit.
bool Scheduler::waits_for_shared_prefix(const Sequence& sequence) const {
  if (options_.shape.needs_snapshots()) return awaits_snapshot(sequence);
  const size_t next = sequence.path.length();
  if (next >= sequence.reusable().size() || sequence.is_shifted()) return false;
  return std::ranges::any_of(scheduled_, [&](const Sequence* other) {
    return other->owner == sequence.owner && !other->is_shifted() && other->path.length() == next &&
           common_length(sequence.text().first(next + 1), other->text()) > next;
  });
}

// The most tokens that the sequence's prefill chunk may have in this step. An encoder's input cannot be chunked, so the
// first one in a step may exceed the budget.
size_t Scheduler::prefill_chunk_size(const Sequence& sequence, size_t prefill_budget) const {
  const size_t left = prefill_budget - std::min(prefill_budget, step_.prefill_token_count);
  if (options_.is_causal) return waits_for_shared_prefix(sequence) ? 0 : left;
  return step_.prefill_token_count == 0 || sequence.remaining() <= left ? sequence.remaining() : 0;
}

Run Scheduler::run_of(const Sequence& sequence, size_t first, size_t end) {
  return {.tokens = std::span(sequence.tokens).subspan(first, end - first),
          .first_slot = first,
          .page_table = sequence.path.pages(),
          .output_count = end - std::clamp(sequence.first_output, first, end),
          .position_offset = sequence.dropped.size(),
          .window_table = sequence.path.window_pages(),
          .state = sequence.path.state(),
          .second_segment = sequence.second_segment,
          .media = sequence.media.spans()};
}

// Where a chunk of up to `most` tokens ends. That is never past the rows that it has, nor inside a span that must be
// whole. A chunk that would then be empty grows instead, if it is the step's first.
size_t Scheduler::chunk_end(const Sequence& sequence, size_t first, size_t most) const {
  const MediaSpan* missing = sequence.media.next_span_without_rows(first);
  const size_t end = std::min(first + most, missing != nullptr ? missing->first_slot : sequence.tokens.size());
  const MediaSpan* span = sequence.media.next_span(end);
  if (!options_.needs_whole_spans || most == 0 || span == nullptr || span->first_slot >= end) return end;
  if (span->first_slot > first) return span->first_slot;
  return step_.prefill_token_count == 0 ? span->end_slot() : first;
}

// Adds up to `most` of the sequence's next tokens to the step, and gives them pages. Returns how many it added.
size_t Scheduler::add_run(Sequence& sequence, size_t most) {
  const bool recomputing = sequence.recomputed < sequence.kept;
  const size_t first = recomputing ? sequence.recomputed : sequence.path.length();
  const size_t first_output = std::max(first, sequence.first_output);
  const size_t outputs_left = options_.limits.outputs - step_.outputs.size();
  const size_t end =
      std::min({recomputing ? sequence.kept : SIZE_MAX, chunk_end(sequence, first, most), first_output + outputs_left});
  if (end == first) return 0;

  tree_.reserve(sequence.path, end);
  for (size_t slot = first_output; slot < end; ++slot) {
    step_.outputs.push_back({sequence.request, slot, slot + 1 == sequence.tokens.size()});
  }
  step_.runs.push_back(run_of(sequence, first, end));
  step_.token_count += end - first;
  scheduled_.push_back(&sequence);
  return end - first;
}

// Cuts each draft to its pages, and then the longest drafts until the step has room for all. Of equal ones the newest
// request's goes first. Pages that no draft token needs go back.
void Scheduler::fit_drafts() {
  size_t total = 0;
  for (Sequence* sequence : running_) {
    std::vector<TokenId>& run = sequence->draft_run;
    if (!sequence->is_decoding()) run.clear();
    if (run.empty()) continue;
    const size_t pages = std::max(sequence->path.pages().size(), pages_for(sequence->tokens.size()));
    run.resize(std::min(run.size(), std::min(pages * kPageTokens, options_.limits.context) - sequence->path.length()));
    total += run.size() - 1;
  }
  const auto length_of = [](const Sequence* sequence) { return sequence->draft_run.size(); };
  for (const size_t room = draft_room(); total > room; --total)
    (*std::ranges::max_element(running_.rbegin(), running_.rend(), {}, length_of))->draft_run.pop_back();
  for (Sequence* sequence : running_) {
    if (sequence->is_decoding())
      tree_.trim(sequence->path, sequence->path.length() + std::max<size_t>(length_of(sequence), 1));
  }
}

// Appends the sequence's draft tokens to the decode run that was just added.
void Scheduler::add_draft(Sequence& sequence) {
  if (sequence.draft_run.empty()) return;
  const size_t size = sequence.tokens.size();
  const size_t count = sequence.draft_run.size() - 1;
  step_.runs.back().tokens = sequence.draft_run;
  step_.runs.back().output_count += count;
  step_.token_count += count;
  if (options_.shape.has_states()) {
    step_.runs.back().draft_count = count;
    sequence.first_draft_row = std::exchange(step_.draft_count, step_.draft_count + count);
  }
  for (size_t i = 0; i < count; ++i) step_.outputs.push_back({sequence.request, size + i, true, true});
}

// Plans a snapshot at each snapshot point that the run reaches. The last boundary goes first, in case room is short.
void Scheduler::add_saves(Sequence& sequence, Run& run) {
  sequence.saves.clear();
  if (!sequence.draft_run.empty()) return;
  const auto save_at = [&](size_t point) {
    const auto position = std::ranges::lower_bound(sequence.saves, point, {}, &StateSnapshot::length);
    const size_t before = position == sequence.saves.begin() ? sequence.last_snapshot : position[-1].length;
    if (const std::optional<StateSnapshot> save = tree_.prepare_snapshot(point, point - before))
      sequence.saves.insert(position, *save);
  };
  if (sequence.last_boundary <= run.end_slot() && sequence.snapshot_points.contains(sequence.last_boundary))
    save_at(sequence.last_boundary);
  for (const size_t point : sequence.snapshot_points) {
    if (point > run.end_slot()) break;
    if (point != sequence.last_boundary) save_at(point);
  }
  if (!sequence.saves.empty()) sequence.last_snapshot = sequence.saves.back().length;
  if (options_.shape.has_states()) run.saves = sequence.saves;
}

// Decode: adds the last token of every decoding sequence to the step, each followed by its draft if there is room.
void Scheduler::schedule_decodes() {
  fit_drafts();
  for (Sequence* sequence : running_) {
    if (sequence->is_held) ++sequence->slice.held_steps;
    if (!sequence->is_decoding()) continue;
    add_run(*sequence, 1);
    add_draft(*sequence);
  }
}

// Chunked prefill: adds the next chunk of each unfinished prompt to the step, until the token budget is spent.
void Scheduler::schedule_prefill_chunks(size_t prefill_budget, std::span<const RequestId> throttled) {
  prefill_budget = std::min(prefill_budget, options_.limits.rows - step_.token_count);
  for (Sequence* sequence : prefill_order()) {
    if (std::ranges::count(throttled, sequence->request) == 0)
      step_.prefill_token_count += add_run(*sequence, prefill_chunk_size(*sequence, prefill_budget));
  }
}

const Scheduler::Step& Scheduler::schedule(size_t prefill_budget, std::span<const RequestId> throttled) {
  step_.runs.clear();
  step_.outputs.clear();
  step_.token_count = step_.prefill_token_count = step_.draft_count = 0;
  scheduled_.clear();

  schedule_decodes();
  schedule_prefill_chunks(prefill_budget, throttled);
  for (size_t i = 0; i < scheduled_.size(); ++i) add_saves(*scheduled_[i], step_.runs[i]);
  step_.replays = std::exchange(replays_, {});
  step_.copies = tree_.take_copies();
  return step_;
}

void Scheduler::commit() {
  for (size_t i = 0; i < scheduled_.size(); ++i) {
    Sequence& sequence = *scheduled_[i];
    const Run& run = step_.runs[i];
    sequence.computed += run.tokens.size();
    if (!options_.is_causal) continue;
    if (!sequence.has_generated && run.end_slot() > sequence.max_prefilled) {
      sequence.slice.prompt_tokens += run.end_slot() - std::max(run.first_slot, sequence.max_prefilled);
      sequence.max_prefilled = run.end_slot();
    }
    if (sequence.recomputed < sequence.kept) {
      sequence.recomputed += run.tokens.size();
      continue;
    }
    if (!sequence.draft_run.empty()) {
      sequence.accepted = 1;
      continue;
    }
    tree_.extend(sequence.path, sequence.text().first(run.end_slot()).from(run.first_slot), sequence.saves);
    sequence.first_output = std::max(sequence.first_output, sequence.path.length());
  }
}

}  // namespace samovar
