// Everything that has been evaluated and still has a page, indexed by its tokens.
//
// A node is one page, and a path from an owner's root spells a sequence. Full pages are shared. A page that matches
// only in part is copied, so reuse is exact to the token. A node that no sequence uses stays until its page is needed;
// the leaf that has been idle longest goes first.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "cache/page_pool.h"
#include "plan/step_batch.h"

namespace samovar {

constexpr size_t pages_for(size_t slots) { return (slots + kPageTokens - 1) / kPageTokens; }

class PrefixTree {
  struct Node;

 public:
  // One sequence's hold on its pages. Only the tree changes it.
  class Path {
   public:
    explicit Path(CacheOwner owner) : owner_(owner) {}

    size_t length() const { return length_; }  // slots that have been evaluated
    std::span<const PageId> pages() const { return pages_; }

   private:
    friend class PrefixTree;

    CacheOwner owner_;
    size_t length_ = 0;
    std::vector<PageId> pages_;
    std::vector<Node*> nodes_;  // one for each page that is in the tree; only the last may be partly filled
    bool withdrawn_ = false;
  };

  explicit PrefixTree(size_t page_count) : pool_(page_count) {}

  // Pages that are free or idle. Calls that take pages need enough of these.
  size_t available() const { return pool_.free_count() + idle_.size(); }
  size_t idle_count() const { return idle_.size(); }
  const PagePool& pool() const { return pool_; }

  // How many of the full pages of `tokens` other sequences hold now. Sharing these takes nothing from available().
  size_t pages_in_use(CacheOwner owner, std::span<const TokenId> tokens) const;

  // Moves the path, which spells a prefix of `tokens`, as far along them as anything has been evaluated.
  void skip_ahead(Path& path, std::span<const TokenId> tokens);

  // Gives the path pages for `slots` slots.
  void reserve(Path& path, size_t slots);

  // Notes that `tokens` have been evaluated into the path's next slots. It must have no pages beyond them.
  void extend(Path& path, std::span<const TokenId> tokens);

  // Both empty the path. After `forget`, what no other sequence shares is not kept.
  void release(Path& path);
  void forget(Path& path);

  // For a context shift: removes `count` pages from `first` on, and makes the others the path's own, outside the tree.
  // The pages before `first` lose their content. With too few pages for that, it releases the path and returns false.
  bool cut_out(Path& path, size_t first, size_t count);

  // The copies that must be made, in order, before any page is next read or written.
  std::vector<PageCopy> take_copies() { return std::exchange(copies_, {}); }

  // Evicts up to `count` idle pages. Returns all free pages whose memory can go back to the system.
  std::vector<PageId> shrink(size_t count);

 private:
  struct Node {
    Node* parent = nullptr;
    PageId page{};
    std::vector<TokenId> tokens;
    std::vector<Node*> children;
    size_t users = 0;
    std::list<Node>::iterator place;  // in busy_ or idle_
  };

  struct Match {
    Node* node = nullptr;
    size_t length = 0;
  };

  static Match best_child(const Node& parent, std::span<const TokenId> tokens, const Node* except = nullptr);
  Node& end_of(const Path& path);
  PageId take_page();
  void copy(PageId from, PageId to);
  Node& add_child(Node& parent, PageId page);
  void hold(Node& node);
  void let_go(Node& node);
  void erase(Node& node);
  void pop(Path& path);
  void remove_prefixes_of(const Node& node);

  PagePool pool_;
  std::map<CacheOwner, Node> roots_;
  std::list<Node> busy_;
  std::list<Node> idle_;  // longest idle first. Paths are let go from their ends, so a node comes after its children.
  std::vector<PageCopy> copies_;
};

}  // namespace samovar
