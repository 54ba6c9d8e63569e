#include "engine/drafts/draft_cache.h"

#include <algorithm>

#include "cache/cache_shape.h"
#include "cache/cache_text.h"

namespace samovar {

DraftCache::DraftCache(const BackendLimits& limits) : sequences_(limits.outputs), is_recurrent_(limits.states > 0) {
  for (size_t page = limits.pages; page-- > 0;) free_pages_.push_back(id_at<PageId>(page));
}

DraftCache::Sequence* DraftCache::find(size_t user) {
  const auto found = std::ranges::find(sequences_, user, &Sequence::user);
  if (found == sequences_.end()) return nullptr;
  found->last_batch = batch_;
  return &*found;
}

DraftCache::Sequence* DraftCache::find_conversation(CacheOwner owner, std::span<const TokenId> prompt) {
  Sequence* best = nullptr;
  size_t longest = 0;
  for (Sequence& sequence : sequences_) {
    if (is_in_use(sequence) || sequence.owner != owner) continue;
    const size_t common = common_length(sequence.tokens, prompt);
    if (common <= longest || (2 * common < prompt.size() && common < sequence.tokens.size())) continue;
    best = &sequence;
    longest = common;
  }
  return best;
}

DraftCache::Sequence* DraftCache::least_recently_used() {
  Sequence& oldest = *std::ranges::min_element(sequences_, {}, &Sequence::last_batch);
  return is_in_use(oldest) ? nullptr : &oldest;
}

void DraftCache::assign(Sequence& sequence, size_t user, CacheOwner owner) {
  if (sequence.owner != owner) clear(sequence);
  sequence.owner = owner;
  sequence.user = user;
  sequence.last_batch = batch_;
}

void DraftCache::shrink(Sequence& sequence, size_t page_count) {
  for (; sequence.pages.size() > page_count; sequence.pages.pop_back()) free_pages_.push_back(sequence.pages.back());
}

void DraftCache::clear(Sequence& sequence) {
  shrink(sequence, 0);
  sequence.tokens.clear();
  sequence.verified = sequence.user = sequence.last_batch = 0;
}

bool DraftCache::has_room_for(size_t slots) const {
  size_t pages = free_pages_.size();
  for (const Sequence& sequence : sequences_) pages += is_in_use(sequence) ? 0 : sequence.pages.size();
  return pages >= pages_for(slots);
}

bool DraftCache::reserve(Sequence& sequence, size_t slots) {
  const size_t wanted = pages_for(slots);
  shrink(sequence, wanted);
  if (!has_room_for((wanted - sequence.pages.size()) * kPageTokens)) {
    clear(sequence);
    return false;
  }
  while (sequence.pages.size() < wanted) {
    if (free_pages_.empty()) {
      clear(*std::ranges::min_element(
          sequences_, {}, [](const Sequence& other) { return other.pages.empty() ? SIZE_MAX : other.last_batch; }));
    }
    sequence.pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
  return true;
}

// A recurrent model can only go back to its saved state, or to the start.
void DraftCache::rewind(Sequence& sequence, std::span<const TokenId> tokens) {
  size_t length = common_length(sequence.tokens, tokens);
  if (is_recurrent_ && length < sequence.tokens.size()) {
    length = length < sequence.verified ? 0 : sequence.verified;
    if (length > 0) copies_.push_back({saved_state_of(sequence), state_of(sequence), Group::state});
  }
  sequence.tokens.resize(length);
  sequence.verified = length;
}

Run DraftCache::extend(Sequence& sequence, std::span<const TokenId> tokens, Tokens kind) {
  const size_t first = sequence.tokens.size();
  sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
  if (kind == Tokens::verified) sequence.verified = sequence.tokens.size();
  if (is_recurrent_ && first == sequence.verified)
    copies_.push_back({state_of(sequence), saved_state_of(sequence), Group::state});
  return {.first_slot = first, .page_table = sequence.pages, .state = state_of(sequence)};
}

}  // namespace samovar
