// A draft model's KV cache. It holds a few sequences, which share the pages of one context. A sequence outlasts its
// request, for the conversation's next turn, until another needs its place or its pages. Like the scheduler, this holds
// only integers.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "plan/backend.h"

namespace samovar {

class DraftCache {
 public:
  struct Sequence {
    CacheOwner owner;
    std::vector<TokenId> tokens;  // those that have been evaluated, or that the next pass evaluates
    size_t verified = 0;          // how many at the start are not draft tokens
    std::vector<PageId> pages;
    size_t user = 0;            // the request that it was last given to; requests count from 1
    size_t last_batch = 0;      // the last batch that had that request
    bool is_on_credit = false;  // drafts have yet to save the time that its prefill took
  };

  // There are `limits.outputs` sequences. A recurrent model needs two states for each.
  explicit DraftCache(const BackendLimits& limits);

  // Begins a batch. The sequences that find() and assign() then return are in use, and keep their pages.
  void begin_batch() { ++batch_; }
  bool is_in_use(const Sequence& sequence) const { return sequence.last_batch == batch_; }
  std::span<Sequence> sequences() { return sequences_; }

  Sequence* find(size_t user);

  // The sequence, not in use, that has at least half of `prompt` or holds nothing but its start. Null if there is none.
  Sequence* find_conversation(CacheOwner owner, std::span<const TokenId> prompt);
  Sequence* least_recently_used();  // null if all are in use
  void assign(Sequence& sequence, size_t user, CacheOwner owner);

  // Gives the sequence pages for just `slots` slots. If sequences in use hold too many, it empties this one instead,
  // takes it out of use, and returns false.
  bool reserve(Sequence& sequence, size_t slots);
  bool has_room_for(size_t slots) const;

  // Cuts the sequence back to a prefix of `tokens`, all of which are verified.
  void rewind(Sequence& sequence, std::span<const TokenId> tokens);

  // Appends tokens, and returns the run that evaluates them. Its own tokens are left to the caller.
  enum class Tokens { verified, drafted };
  Run extend(Sequence& sequence, std::span<const TokenId> tokens, Tokens kind);

  // The state copies that the next pass must make.
  std::vector<PageCopy> take_copies() { return std::exchange(copies_, {}); }

 private:
  void shrink(Sequence& sequence, size_t page_count);
  void clear(Sequence& sequence);
  PageId state_of(const Sequence& sequence) const { return id_at<PageId>(2 * (&sequence - sequences_.data())); }
  PageId saved_state_of(const Sequence& sequence) const { return id_at<PageId>(index_of(state_of(sequence)) + 1); }

  std::vector<Sequence> sequences_;
  std::vector<PageId> free_pages_;
  size_t batch_ = 1;
  // A recurrent state cannot be rewound. So it is saved before the first draft token, and restored on a rejection.
  bool is_recurrent_;
  std::vector<PageCopy> copies_;
};

}  // namespace samovar
