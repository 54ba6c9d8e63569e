// Context shift: the part of the scheduler that makes room in a full context.
//
// Where it can, a shift drops whole pages and keeps the later ones as they are. Their keys and values then depend on
// tokens that are gone, so recomputing the remaining tokens would give other logits. A shifted sequence that loses its
// pages therefore goes back to its first full context, and repeats each of its shifts.
#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"
#include "engine/scheduler.h"

namespace samovar {

// Which tokens a shift drops. This never depends on the load, so that the reply does not either.
Scheduler::Cut Scheduler::cut_for(const Sequence& sequence) const {
  const size_t context = options_.limits.context;
  const size_t keep = sequence.shift_keep_tokens.value_or(0);
  const size_t kept_pages = pages_for(keep);
  const size_t full_pages = context / kPageTokens;
  const bool may_keep_pages =
      options_.relative_positions && !options_.shape.needs_snapshots() && sequence.media.spans().empty();
  if (may_keep_pages && full_pages > kept_pages)
    return {kept_pages * kPageTokens, divide_up(full_pages - kept_pages, 2) * kPageTokens, true};
  const auto [first, end] = sequence.media.whole_pictures({keep, keep + divide_up(context - keep, 2)});
  return {first, end - first, false};
}

bool Scheduler::is_due_to_shift(const Sequence& sequence) const {
  return !sequence.overflow.empty() &&
         (!cut_for(sequence).keeps_pages || sequence.path.length() == sequence.tokens.size());
}

std::vector<RequestId> Scheduler::due_shifts() const {
  std::vector<RequestId> requests;
  for (const auto& [request, sequence] : sequences_) {
    if (is_due_to_shift(sequence)) requests.push_back(request);
  }
  return requests;
}

// How many of the sequence's pages another running sequence holds too. A shift needs private copies of these.
size_t Scheduler::shared_page_count(const Sequence& sequence) const {
  const std::span<const PageId> pages = sequence.path.pages();
  size_t count = 0;
  for (const Sequence* other : running_) {
    if (other != &sequence)
      count = std::max<size_t>(count, std::ranges::mismatch(pages, other->path.pages()).in1 - pages.begin());
  }
  return count;
}

size_t Scheduler::shift(RequestId request) {
  Sequence& sequence = sequences_.at(request);
  std::vector<TokenId>& tokens = sequence.tokens;
  const Cut cut = cut_for(sequence);
  const auto first = tokens.begin() + cut.first;
  if (cut.keeps_pages) {
    const bool has_pages = tree_.cut_out(sequence.path, cut.first / kPageTokens, cut.count / kPageTokens);
    ensure(has_pages, "a shift has been promised its pages");
    sequence.dropped.insert(sequence.dropped.end(), first, first + cut.count);
    sequence.kept = cut.first;
    sequence.recomputed = 0;
  } else {
    release(sequence);
  }
  tokens.erase(first, first + cut.count);
  sequence.media.erase({cut.first, cut.first + cut.count});
  sequence.snapshot_points.clear();

  std::vector<TokenId>& overflow = sequence.overflow;
  const auto fitting = overflow.begin() + std::min(overflow.size(), cut.count);
  tokens.insert(tokens.end(), overflow.begin(), fitting);
  overflow.erase(overflow.begin(), fitting);
  sequence.first_output = overflow.empty() ? tokens.size() - 1 : tokens.size();
  return cut.count;
}

// Puts the dropped tokens back. Those beyond the first full context become overflow, and so are shifted in again.
void Scheduler::undo_shifts(Sequence& sequence) const {
  std::vector<TokenId>& tokens = sequence.tokens;
  const size_t context = options_.limits.context;
  const std::vector<TokenId> dropped = std::exchange(sequence.dropped, {});
  tokens.insert(tokens.begin() + sequence.kept, dropped.begin(), dropped.end());
  sequence.overflow.insert(sequence.overflow.begin(), tokens.begin() + context, tokens.end());
  tokens.resize(context);
  sequence.first_output = context;
  sequence.kept = sequence.recomputed = 0;
}

}  // namespace samovar
