// The prefix cache: a radix tree over the pages of the paged KV cache, indexed by CacheText. It holds every evaluated
// token that still has a page, so that a request computes only what follows its longest cached prefix. With
// PagePool, it is what vLLM calls the KV cache manager.
//
// A node is one page, and the path from an owner's root spells a sequence. Sequences share whole pages. A page that
// matches only in part is copied, so reuse is exact to the token. A node that no sequence uses is idle, and stays until
// its page is needed; eviction takes the least recently used leaf (LRU).
//
// Sliding-window and recurrent layers keep only what the next token needs: the "resume state". A model that has them
// can resume only from a snapshot, which is a copy of the resume state, kept in the node of its last token. Leaves
// without a snapshot are evicted first, and then the snapshots that save the least work for their size and age.
//
// Only view() walks the whole tree. The other calls take at most logarithmic time for each page that they touch.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cache/cache_shape.h"
#include "cache/page_pool.h"
#include "cache/token_index.h"
#include "plan/step_batch.h"

namespace samovar {

class PrefixTree {
  struct Node;

  struct ResumeState {
    std::vector<PageId> window;  // the window's page table; entries before `first_window_page` are stale
    size_t first_window_page = 0;
    std::optional<PageId> state;
  };

 public:
  // One sequence's page table, and its references to the tree's nodes. Only the tree changes it.
  class Path {
   public:
    explicit Path(CacheOwner owner) : owner_(owner) {}

    size_t length() const { return length_; }  // slots that have been evaluated
    std::span<const PageId> pages() const { return pages_; }
    std::span<const PageId> window_pages() const { return resume_state_.window; }
    PageId state() const { return resume_state_.state.value_or(PageId{}); }

   private:
    friend class PrefixTree;

    CacheOwner owner_;
    size_t length_ = 0;
    std::vector<PageId> pages_;
    std::vector<Node*> nodes_;  // one for each page that is in the tree; only the last may be partly filled
    ResumeState resume_state_;
    // A context shift has taken the pages out of the tree, so nothing can share them.
    bool is_private_ = false;
    bool is_importing_ = false;  // an import is under way, so the resume state is incomplete
  };

  PrefixTree(size_t page_count, const CacheShape& shape) : shape_(shape), pool_(page_count, shape.cost) {}

  // The capacity, less the full-attention pages that paths hold; all else is free or evictable. Before a call that
  // takes pages, the caller must make sure that this covers them and the paths' resume states.
  size_t available() const { return pool_.capacity() - full_pages_ + idle_count_; }
  const PagePool& pool() const { return pool_; }

  struct PrefixMatch {
    size_t cached = 0;     // the length of the longest prefix that has full-attention pages
    size_t resumable = 0;  // how much of it can be skipped; less if the model needs a snapshot
  };
  PrefixMatch match_prefix(CacheOwner owner, TextView text) const;

  // How many whole pages at the start of `text` other sequences are using. Sharing them does not lower available().
  size_t pages_in_use(CacheOwner owner, TextView text) const;

  // Extends the path over the longest cached prefix of `text` from which it can resume. The path must spell a prefix
  // of `text`.
  void skip_cached_prefix(Path& path, TextView text);

  // Gives the path pages for `slots` slots.
  void reserve(Path& path, size_t slots);

  // For draft tokens. reserve_free() goes only as far as free pages last, so it evicts nothing, and returns the slots
  // that the path then has pages for. trim() gives back the pages beyond `slots`, which must not have been evaluated.
  size_t reserve_free(Path& path, size_t slots);
  void trim(Path& path, size_t slots);

  // Makes room for a snapshot that the step will take at `length`, which is `saved` tokens past the previous one.
  // Returns nothing if that would evict a more valuable snapshot. Call it after all of the step's paths have their
  // pages.
  std::optional<StateSnapshot> prepare_snapshot(size_t length, size_t saved);

  // Records that `text` has been evaluated into the path's next slots. The path must have no pages beyond them.
  void extend(Path& path, TextView text, std::span<const StateSnapshot> snapshots = {});

  // Each of these empties the path. release() leaves its pages cached, with a snapshot at the end if the model needs
  // one. abandon() leaves no new snapshot. forget() also erases the pages that no other sequence shares.
  void release(Path& path);
  void abandon(Path& path);
  void forget(Path& path);

  // For a context shift: removes `count` pages from index `first` on, and makes the rest private to the path, outside
  // the tree. The pages before `first` lose their content. If the pool is too small for that, it releases the path and
  // returns false. Only for models that need no snapshots.
  bool cut_out(Path& path, size_t first, size_t count);

  // In transfers.cpp.

  // The pages and snapshots of a sequence's cached prefix. Valid until the next page is allocated.
  struct Location {
    struct Snapshot {
      size_t length;
      std::span<const PageId> window;  // the window's page table, valid from the window's first page on
      PageId state;
    };

    size_t cached = 0;
    std::vector<PageId> pages;        // the pages of the `cached` tokens
    std::vector<Snapshot> snapshots;  // shortest first
  };
  Location locate(CacheOwner owner, TextView text) const;

  // For restoring pages from disk. The path drops its resume state, and shares the cached full-attention pages of
  // `text`. The caller then fills pages while reserve() and extend() take the path to the end of `text`. abandon()
  // cancels an import.
  void begin_import(Path& path, TextView text);
  void end_import(Path& path);

  // Evicts a sequence from its end backwards, up to the first page that is in use or that another sequence branches
  // from. Idle continuations of the whole sequence are evicted too.
  void erase_sequence(CacheOwner owner, TextView text);

  // A tenant's nodes, each after its parent.
  struct PageView {
    std::optional<size_t> parent;
    uint64_t salt;
    CacheText text;
    size_t users;
    size_t snapshots;
  };
  std::vector<PageView> view(TenantId tenant) const;

  // The pending page copies. The back end must make them, in order, before any page is next read or written.
  std::vector<PageCopy> take_copies() { return std::exchange(copies_, {}); }

  // Evicts about `count` full-attention pages' worth. Returns all free pages whose memory can go back to the system.
  std::vector<GroupPage> shrink(size_t count);

  // The free pages whose memory must be released, because another group has taken their part of the budget.
  std::vector<GroupPage> take_surplus() { return pool_.decommit(pool_.capacity()); }

 private:
  using NodeIndex = TokenIndex<Node*>;
  using Match = NodeIndex::Match;

  struct Snapshot {
    size_t length;
    ResumeState resume_state;
    size_t last_used;
    NodeIndex::Iterator entry;  // in the snapshot_holders of its node's parent
  };

  struct Node {
    Node* parent = nullptr;
    PageId page{};
    CacheText text;  // never reallocated, since the parent's indexes point into it
    NodeIndex children;
    NodeIndex snapshot_holders;       // children with snapshots, keyed by their text up to each snapshot
    std::vector<Snapshot> snapshots;  // shortest first
    size_t users = 0;
    size_t idle_since = 0;
    std::list<Node>::iterator position;            // in nodes_
    std::list<Node*>::iterator snapshot_position;  // in with_snapshots_, while it has any
    NodeIndex::Iterator entry;                     // among its parent's children
  };

  struct Walk {
    size_t cached = 0;
    Snapshot* snapshot = nullptr;  // the deepest snapshot along the matched text
  };

  Node& end_of(const Path& path);
  bool make_room(size_t count, double score_below = INFINITY);
  PageId take_page(Group group = Group::full);
  void give_back(PageId page);
  void copy(PageId from, PageId to, Group group = Group::full);
  Node& add_child(Node& parent, PageId page, TextView text);
  static void append(Node& node, TextView text);
  void update_evictable(Node& node);
  void add_user(Node& node);
  void remove_user(Node& node);
  void erase(Node& node);
  void merge(Node& node, Node& survivor);
  void pop(Path& path);
  void remove_prefixes_of(Node& node);
  void share_pages(Path& path, TextView text);

  // In snapshots.cpp.
  static Walk walk_down(const Node& from, size_t length, TextView text);
  Walk walk_on(const Path& path, TextView text);
  static Snapshot& snapshot_at(Match holder, size_t first_slot);
  void resume(Path& path, TextView text);
  ResumeState share_window(const ResumeState& resume_state, size_t length);
  void drop_window_before(size_t page, ResumeState& resume_state);
  void drop(ResumeState& resume_state);
  void keep_snapshot(const Path& path, size_t length, std::optional<PageId> state);
  void attach(Node& node, Snapshot snapshot);
  Snapshot detach(Node& node, size_t index);
  double eviction_score(const Node& node, size_t index) const;
  bool evict_snapshot(double score_below);

  // In transfers.cpp.
  void erase_idle_from(Node& node);

  CacheShape shape_;
  PagePool pool_;
  size_t full_pages_ = 0;  // allocated full-attention pages, including idle ones
  size_t uses_ = 0;        // counts uses of snapshots; the clock of last_used
  std::map<CacheOwner, Node> roots_;
  std::list<Node> nodes_;
  size_t idle_count_ = 0;
  size_t releases_ = 0;                // counts nodes becoming idle; the clock of idle_since
  std::map<size_t, Node*> evictable_;  // the idle leaves without a snapshot, by idle_since
  std::list<Node*> with_snapshots_;    // in the order in which eviction will look at them
  std::vector<PageCopy> copies_;
};

}  // namespace samovar
