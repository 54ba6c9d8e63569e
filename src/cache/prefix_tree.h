// Everything that has been evaluated and still has a page, indexed by its tokens.
//
// A node is one page, and a path from an owner's root spells a sequence. Full pages are shared. A page that matches
// only in part is copied, so reuse is exact to the token. A node that no sequence uses stays until its page is needed;
// the leaf that has been idle longest goes first.
//
// Window and recurrent layers keep only what the next token needs, the carry. A model that has them can go on only from
// a snapshot: a copy of the carry, kept in the node of its last token. Leaves that lead to no snapshot are evicted
// first, and then the snapshots that save the least work for their size and age.
//
// Only view() walks over all that is stored. The other calls cost at most the logarithm of its size for each page.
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

#include "cache/page_pool.h"
#include "cache/token_index.h"
#include "plan/step_batch.h"

namespace samovar {

class PrefixTree {
  struct Node;

  struct ResumeState {
    std::vector<PageId> window;  // by page of the sequence; those before `first_window_page` are not held
    size_t first_window_page = 0;
    std::optional<PageId> state;
  };

 public:
  // One sequence's hold on its pages. Only the tree changes it.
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
    bool withdrawn_ = false;
    bool importing_ = false;  // its carry is not whole
  };

  PrefixTree(size_t page_count, const CacheShape& shape) : shape_(shape), pool_(page_count, shape.cost) {}

  // All but the full pages that paths hold. Calls that take pages need enough of these beside the paths' carries.
  size_t available() const { return pool_.capacity() - full_pages_ + idle_count_; }
  const PagePool& pool() const { return pool_; }

  struct Reach {
    size_t known = 0;      // tokens that have full pages
    size_t resumable = 0;  // the most of those that a sequence can skip
  };
  Reach reach(CacheOwner owner, std::span<const TokenId> tokens) const;

  // How many of the full pages of `tokens` other sequences hold now. Sharing these takes nothing from available().
  size_t pages_in_use(CacheOwner owner, std::span<const TokenId> tokens) const;

  // Moves the path, which spells a prefix of `tokens`, as far along them as it can be resumed.
  void skip_ahead(Path& path, std::span<const TokenId> tokens);

  // Gives the path pages for `slots` slots.
  void reserve(Path& path, size_t slots);

  // A snapshot for the step to make, which is `saved` tokens past the one before it. There is none if only snapshots of
  // more worth could make room. Ask once all of the step's paths have their pages.
  std::optional<Save> prepare_snapshot(size_t length, size_t saved);

  // Notes that `tokens` have been evaluated into the path's next slots. It must have no pages beyond them.
  void extend(Path& path, std::span<const TokenId> tokens, std::span<const Save> snapshots = {});

  // These empty the path. Only `release` leaves a snapshot. After `forget`, what no other sequence shares is not kept.
  void release(Path& path);
  void abandon(Path& path);
  void forget(Path& path);

  // For a context shift: removes `count` pages from `first` on, and makes the others the path's own, outside the tree.
  // The pages before `first` lose their content. With too few pages for that, it releases the path and returns false.
  // The model must need no snapshots.
  bool cut_out(Path& path, size_t first, size_t count);

  // In transfers.cpp.

  // Where a text lies, for as long as no page is taken.
  struct Location {
    struct Snapshot {
      size_t length;
      std::span<const PageId> window;  // by page of the text, from the first that the window sees
      PageId state;
    };

    size_t known = 0;
    std::vector<PageId> pages;        // that hold those tokens
    std::vector<Snapshot> snapshots;  // shortest first
  };
  Location locate(CacheOwner owner, std::span<const TokenId> tokens) const;

  // For bytes that come from elsewhere. The path gives up its carry, and shares what full pages there are of `tokens`.
  // Then reserve() and extend() take it to their end, while the caller fills its pages. abandon() ends this early.
  void begin_import(Path& path, std::span<const TokenId> tokens);
  void end_import(Path& path);

  // Evicts a text from its end, as far as no sequence uses it and no other text goes on from it. What continues the
  // whole text goes too.
  void erase_text(CacheOwner owner, std::span<const TokenId> tokens);

  // A tenant's nodes, each after its parent.
  struct PageView {
    std::optional<size_t> parent;
    uint64_t salt;
    std::vector<TokenId> tokens;
    size_t users;
    size_t snapshots;
  };
  std::vector<PageView> view(TenantId tenant) const;

  // The copies that must be made, in order, before any page is next read or written.
  std::vector<PageCopy> take_copies() { return std::exchange(copies_, {}); }

  // Evicts up to `count` pages' worth. Returns all free pages whose memory can go back to the system.
  std::vector<GroupPage> shrink(size_t count);

  // Right after a step: the free pages whose memory must go back, because another group has taken their share.
  std::vector<GroupPage> take_surplus() { return pool_.decommit(pool_.capacity()); }

 private:
  using NodeIndex = TokenIndex<Node*>;
  using Match = NodeIndex::Match;

  struct Snapshot {
    size_t length;
    ResumeState resume_state;
    size_t last_used;
    NodeIndex::Place entry;  // in the snapshot_holders of its node's parent
  };

  struct Node {
    Node* parent = nullptr;
    PageId page{};
    std::vector<TokenId> tokens;  // have room for a whole page, since the parent's indexes point into them
    NodeIndex children;
    NodeIndex snapshot_holders;       // the children, by their tokens up to each of their snapshots
    std::vector<Snapshot> snapshots;  // shortest first
    size_t users = 0;
    size_t idle_since = 0;
    std::list<Node>::iterator place;  // in nodes_
    std::list<Node*>::iterator turn;  // in with_snapshots_, while it has any
    NodeIndex::Place entry;           // among its parent's children
  };

  struct Trail {
    size_t known = 0;
    Snapshot* snapshot = nullptr;  // the last on the way
  };

  Node& end_of(const Path& path);
  bool make_room(size_t count, double worth_below = INFINITY);
  PageId take_page(Group group = Group::full);
  void give_back(PageId page);
  void copy(PageId from, PageId to, Group group = Group::full);
  Node& add_child(Node& parent, PageId page, std::span<const TokenId> tokens);
  static void append(Node& node, std::span<const TokenId> tokens);
  void update_evictable(Node& node);
  void hold(Node& node);
  void let_go(Node& node);
  void erase(Node& node);
  void merge(Node& node, Node& heir);
  void pop(Path& path);
  void remove_prefixes_of(Node& node);
  void share_pages(Path& path, std::span<const TokenId> tokens);

  // In snapshots.cpp.
  static Trail follow(const Node& from, size_t length, std::span<const TokenId> tokens);
  static Snapshot& snapshot_at(Match holder, size_t first_slot);
  void resume(Path& path, std::span<const TokenId> tokens);
  ResumeState share_window(const ResumeState& resume_state, size_t length);
  void drop_window_before(size_t page, ResumeState& resume_state);
  void drop(ResumeState& resume_state);
  void keep_snapshot(const Path& path, size_t length, std::optional<PageId> state);
  void attach(Node& node, Snapshot snapshot);
  Snapshot detach(Node& node, size_t index);
  double worth(const Node& node, size_t index) const;
  bool evict_snapshot(double worth_below);

  // In transfers.cpp.
  void erase_idle_from(Node& node);

  CacheShape shape_;
  PagePool pool_;
  size_t full_pages_ = 0;  // that are taken
  size_t uses_ = 0;        // of snapshots, so far: their clock
  std::map<CacheOwner, Node> roots_;
  std::list<Node> nodes_;
  size_t idle_count_ = 0;
  size_t releases_ = 0;                // of nodes, so far: the clock of idle_since
  std::map<size_t, Node*> evictable_;  // the idle leaves without a snapshot, by idle_since
  std::list<Node*> with_snapshots_;    // in the order in which eviction will look at them
  std::vector<PageCopy> copies_;
};

}  // namespace samovar
