#include "engine/scheduler.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kOldestFirstEvery = 4;  // steps; otherwise a stream of short prompts would starve a long one
constexpr size_t kMarkEvery = 2048;      // tokens of a prompt
constexpr size_t kLeastShared = 32;      // tokens; fewer are not worth a snapshot where two texts part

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
                    prompt.leaves_snapshots,
                    prompt.second_segment,
                    prompt.shift_keeping,
                    prompt.starts_after};
  if (options_.shape.needs_snapshots() && prompt.leaves_snapshots) {
    sequence.marks = {prompt.boundaries.begin(), prompt.boundaries.end()};
    if (!sequence.marks.empty()) sequence.last_boundary = *sequence.marks.rbegin();
    sequence.marks.insert(sequence.tokens.size() - 1);
    for (size_t mark = kMarkEvery; mark < sequence.tokens.size(); mark += kMarkEvery) sequence.marks.insert(mark);
  }
  std::list<Sequence*> place(1);
  place.front() = &sequences_.emplace(request, std::move(sequence)).first->second;
  waiting_.splice(waiting_.end(), place);
}

void Scheduler::append(RequestId request, TokenId token) {
  Sequence& sequence = sequences_.at(request);
  const bool is_full = sequence.tokens.size() == options_.limits.context;
  ensure(!is_full || sequence.shift_keeping.has_value(), "a sequence stays within the context");
  const size_t next = sequence.confirmed;
  if (next > 0 && next < sequence.guessed.size() && sequence.guessed[next] == token) {
    ++sequence.confirmed;
  } else {
    settle(sequence);
  }
  sequence.first_output = sequence.tokens.size();
  (is_full ? sequence.overflow : sequence.tokens).push_back(token);
  sequence.is_held = false;
  sequence.has_generated = true;
  ++sequence.turn.generated;
}

void Scheduler::hold(RequestId request) {
  Sequence& sequence = sequences_.at(request);
  settle(sequence);
  sequence.is_held = true;
}

void Scheduler::propose(RequestId request, std::span<const TokenId> draft) {
  Sequence& sequence = sequences_.at(request);
  sequence.guessed.assign(1, sequence.tokens.back());
  sequence.guessed.insert(sequence.guessed.end(), draft.begin(), draft.end());
}

bool Scheduler::stands(const Output& output) const {
  return !output.is_drafted || sequences_.at(output.request).confirmed > 0;
}

void Scheduler::settle(Sequence& sequence) {
  if (sequence.confirmed > 1 && options_.shape.has_states()) {
    replays_.push_back({sequence.path.state(), sequence.first_draft_row, sequence.confirmed - 1});
  }
  if (sequence.confirmed > 0) tree_.extend(sequence.path, std::span(sequence.guessed).first(sequence.confirmed));
  sequence.confirmed = 0;
  sequence.guessed.clear();
}

void Scheduler::release(Sequence& sequence) {
  tree_.release(sequence.path);
  sequence.last_snapshot = 0;
  if (sequence.is_shifted()) undo_shifts(sequence);
}

std::vector<TokenId> Scheduler::remove(RequestId request, Cache cache) {
  Sequence& sequence = sequences_.at(request);
  settle(sequence);
  if (cache == Cache::forget) tree_.forget(sequence.path);
  if (sequence.leaves_snapshots) {
    tree_.release(sequence.path);
  } else {
    tree_.abandon(sequence.path);
  }
  std::erase(running_, &sequence);
  waiting_.remove(&sequence);
  return std::move(sequences_.extract(request).mapped().tokens);
}

bool Scheduler::anyone_decoding() const { return std::ranges::any_of(running_, &Sequence::is_replying); }

PrefixTree::Path& Scheduler::pause(RequestId request) {
  Sequence& sequence = sequences_.at(request);
  sequence.is_paused = true;
  return sequence.path;
}

void Scheduler::resume(RequestId request, size_t known) {
  Sequence& sequence = sequences_.at(request);
  sequence.is_paused = false;
  sequence.last_snapshot = sequence.path.length();
  if (options_.shape.needs_snapshots() && known >= sequence.path.length() + kLeastShared) sequence.marks.insert(known);
  skip_ahead(sequence);
}

void Scheduler::skip_ahead(Sequence& sequence) {
  const size_t before = sequence.path.length();
  tree_.skip_ahead(sequence.path, sequence.reusable());
  if (sequence.path.length() > before) sequence.last_snapshot = sequence.path.length();
  sequence.marks.erase(sequence.marks.begin(), sequence.marks.upper_bound(sequence.path.length()));
}

// Where one text has parted from another, a third is likely to. If the other is still being read, it takes the mark.
void Scheduler::mark_branch_points(Sequence& sequence) {
  const PrefixTree::Reach reach = tree_.reach(sequence.owner, sequence.reusable());
  size_t least = reach.resumable + kLeastShared;
  if (reach.known >= least) sequence.marks.insert(reach.known);
  sequence.awaited.reset();
  for (const Sequence* other : running_) {
    const size_t shared = other->owner == sequence.owner ? common_length(other->tokens, sequence.reusable()) : 0;
    if (shared < least || shared <= other->path.length()) continue;
    sequence.awaited = {other->request, shared};
    least = shared + 1;
  }
  if (sequence.awaited) sequences_.at(sequence.awaited->leader).marks.insert(sequence.awaited->mark);
}

// Tenants take turns, and within a tenant a short prompt overtakes a long one.
std::vector<Scheduler::Sequence*> Scheduler::prompts_in_turn() {
  std::vector<Sequence*> prompts;
  std::ranges::copy_if(running_, std::back_inserter(prompts),
                       [](const Sequence* s) { return !s->is_replying() && !s->is_paused; });
  if (prompts.empty()) return prompts;
  const auto first = prompts.begin() + (++step_count_ % kOldestFirstEvery == 0 ? 1 : 0);
  std::ranges::stable_sort(first, prompts.end(), {}, [&](const Sequence* sequence) {
    return std::tuple(last_served_[sequence->owner.tenant], sequence->remaining());
  });
  last_served_[prompts.front()->owner.tenant] = step_count_;
  return prompts;
}

// Whether another sequence is about to put this one's next token into the tree.
bool Scheduler::follows_another(const Sequence& sequence) const {
  if (options_.shape.needs_snapshots()) {
    const auto leader = sequence.awaited ? sequences_.find(sequence.awaited->leader) : sequences_.end();
    return leader != sequences_.end() && sequence.path.length() < sequence.awaited->mark &&
           leader->second.marks.contains(sequence.awaited->mark);
  }
  const size_t next = sequence.path.length();
  if (next >= sequence.reusable().size() || sequence.is_shifted()) return false;
  return std::ranges::any_of(scheduled_, [&](const Sequence* other) {
    return other->owner == sequence.owner && !other->is_shifted() && other->path.length() == next &&
           std::equal(sequence.tokens.begin(), sequence.tokens.begin() + next + 1, other->tokens.begin());
  });
}

// The most tokens that the prompt may add to the step. An encoder's first input overruns the budget if it must.
size_t Scheduler::share_of(const Sequence& sequence, size_t prefill_budget) const {
  const size_t left = prefill_budget - std::min(prefill_budget, step_.prefill_token_count);
  if (options_.is_causal) return follows_another(sequence) ? 0 : left;
  return step_.prefill_token_count == 0 || sequence.remaining() <= left ? sequence.remaining() : 0;
}

// Returns the number of tokens in the run.
size_t Scheduler::add_run(Sequence& sequence, size_t most) {
  const bool refreshing = sequence.refreshed < sequence.kept;
  const size_t first = refreshing ? sequence.refreshed : sequence.path.length();
  const size_t first_output = std::max(first, sequence.first_output);
  const size_t outputs_left = options_.limits.outputs - step_.outputs.size();
  const size_t end =
      std::min({refreshing ? sequence.kept : sequence.tokens.size(), first + most, first_output + outputs_left});
  if (end == first) return 0;

  tree_.reserve(sequence.path, end);
  for (size_t slot = first_output; slot < end; ++slot) {
    step_.outputs.push_back({sequence.request, slot, slot + 1 == sequence.tokens.size()});
  }
  step_.runs.push_back({.tokens = std::span(sequence.tokens).subspan(first, end - first),
                        .first_slot = first,
                        .page_table = sequence.path.pages(),
                        .output_count = end - std::min(end, first_output),
                        .position_offset = sequence.dropped.size(),
                        .window_table = sequence.path.window_pages(),
                        .state = sequence.path.state(),
                        .second_segment = sequence.second_segment});
  step_.token_count += end - first;
  scheduled_.push_back(&sequence);
  return end - first;
}

// Lengthens the run that has just been added. Returns by how much.
size_t Scheduler::add_draft(Sequence& sequence, size_t most) {
  if (sequence.guessed.empty()) return 0;
  const size_t size = sequence.tokens.size();
  const size_t end = std::min(round_up(size, kPageTokens), options_.limits.context);
  const size_t count = std::min({sequence.guessed.size() - 1, end - size, most});
  sequence.guessed.resize(1 + count);
  step_.runs.back().tokens = sequence.guessed;
  step_.runs.back().output_count += count;
  step_.token_count += count;
  if (options_.shape.has_states()) {
    step_.runs.back().draft_count = count;
    sequence.first_draft_row = std::exchange(step_.draft_count, step_.draft_count + count);
  }
  for (size_t i = 0; i < count; ++i) step_.outputs.push_back({sequence.request, size + i, true, true});
  return count;
}

// The last boundary has the first claim on what room there is.
void Scheduler::add_saves(Sequence& sequence, Run& run) {
  sequence.saves.clear();
  if (!sequence.guessed.empty()) return;
  const auto save_at = [&](size_t mark) {
    const auto place = std::ranges::lower_bound(sequence.saves, mark, {}, &Save::length);
    const size_t before = place == sequence.saves.begin() ? sequence.last_snapshot : place[-1].length;
    if (const std::optional<Save> save = tree_.prepare_snapshot(mark, mark - before))
      sequence.saves.insert(place, *save);
  };
  if (sequence.last_boundary <= run.end_slot() && sequence.marks.contains(sequence.last_boundary))
    save_at(sequence.last_boundary);
  for (const size_t mark : sequence.marks) {
    if (mark > run.end_slot()) break;
    if (mark != sequence.last_boundary) save_at(mark);
  }
  if (!sequence.saves.empty()) sequence.last_snapshot = sequence.saves.back().length;
  if (options_.shape.has_states()) run.saves = sequence.saves;
}

const Scheduler::Step& Scheduler::schedule(size_t prefill_budget, std::span<const RequestId> resting) {
  step_.runs.clear();
  step_.outputs.clear();
  step_.token_count = step_.prefill_token_count = step_.draft_count = 0;
  scheduled_.clear();

  // Beside a prompt, a guess would cost as much as any token, and lengthen a step that others wait for.
  const bool all_generate = std::ranges::all_of(running_, &Sequence::is_replying);
  size_t spare_outputs = all_generate ? options_.limits.outputs - running_.size() : 0;
  if (options_.shape.has_states()) spare_outputs = std::min(spare_outputs, options_.limits.draft_rows);
  for (Sequence* sequence : running_) {
    if (sequence->is_decoding()) {
      add_run(*sequence, 1);
      spare_outputs -= add_draft(*sequence, spare_outputs);
    } else {
      sequence->guessed.clear();
      if (sequence->is_held) ++sequence->turn.held_steps;
    }
  }
  prefill_budget = std::min(prefill_budget, options_.limits.rows - step_.token_count);
  for (Sequence* sequence : prompts_in_turn()) {
    if (std::ranges::count(resting, sequence->request) == 0)
      step_.prefill_token_count += add_run(*sequence, share_of(*sequence, prefill_budget));
  }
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
    if (!sequence.has_generated && run.end_slot() > sequence.furthest) {
      sequence.turn.prompt_tokens += run.end_slot() - std::max(run.first_slot, sequence.furthest);
      sequence.furthest = run.end_slot();
    }
    if (sequence.refreshed < sequence.kept) {
      sequence.refreshed += run.tokens.size();
      continue;
    }
    if (!sequence.guessed.empty()) {
      sequence.confirmed = 1;
      continue;
    }
    tree_.extend(sequence.path, run.tokens, sequence.saves);
    sequence.first_output = std::max(sequence.first_output, sequence.path.length());
  }
}

}  // namespace samovar
