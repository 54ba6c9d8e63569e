#include "engine/cache_outline.h"

#include <algorithm>
#include <map>

namespace samovar {
namespace {

constexpr size_t kMostBranches = 2000;
constexpr size_t kMostListings = 2048;  // each reads a folder
constexpr size_t kExcerptTokens = 32;

class Outliner {
 public:
  explicit Outliner(const PageViews& memory) {
    std::map<uint64_t, size_t> roots{{0, add_root(0)}};
    for (const auto& view : memory) {
      if (!roots.contains(view.salt)) roots.emplace(view.salt, add_root(view.salt));
    }
    root_count_ = pages_.size();
    for (const auto& view : memory) {
      Page& page = add_page(view.parent ? root_count_ + *view.parent : roots.at(view.salt), view.tokens);
      page.state = view.users > 1 ? State::shared : view.users == 1 ? State::active : State::idle;
      page.snapshots = view.snapshots;
    }
    for (size_t i = pages_.size(); i-- > root_count_;) {
      Page& page = pages_[i];
      if (page.children.size() > 1) page.forks = true;
      if (page.forks) page.state = State::shared, pages_[page.parent].forks = true;
      ++(page.state == State::shared   ? outline_.shared_pages
         : page.state == State::active ? outline_.active_pages
                                       : outline_.idle_pages);
    }
  }

  void add_disk(const disk::Shelf& shelf) {
    for (size_t i = root_count_; i < pages_.size(); ++i) pages_[i].is_on_disk = shelf.has(pages_[i].key);
    size_t listings = 0;
    for (size_t i = 0; i < pages_.size() && !outline_.is_cut; ++i) {
      if (i >= root_count_ && (!pages_[i].is_on_disk || pages_[i].key.tokens.size() < kPageTokens)) continue;
      for (const disk::EntryKey& key : shelf.siblings_of(key_after(i, {TokenId{}}))) add_stored(i, key.tokens);
      outline_.is_cut = ++listings == kMostListings;
    }
  }

  CacheOutline finish() {
    for (size_t i = root_count_; i < pages_.size(); ++i) {
      Page& page = pages_[i];
      const Page& parent = pages_[page.parent];
      if (page.parent >= root_count_ && !parent.branch) continue;
      const bool goes_on = parent.branch && parent.children.size() == 1 && parent.state == page.state &&
                           parent.is_on_disk == page.is_on_disk;
      page.branch = goes_on ? parent.branch : begin_branch(i);
      if (!page.branch) continue;
      CacheOutline::Branch& branch = outline_.branches[*page.branch];
      branch.token_count += page.key.tokens.size();
      branch.snapshots += page.snapshots;
      const std::span<const TokenId> own = std::span(page.key.tokens).subspan(goes_on ? 0 : common_with_siblings(i));
      std::ranges::copy(own.first(std::min(own.size(), kExcerptTokens - branch.excerpt.size())),
                        std::back_inserter(branch.excerpt));
    }
    return std::move(outline_);
  }

 private:
  using State = CacheOutline::State;

  struct Page {
    size_t parent = 0;
    disk::EntryKey key;  // a root has no tokens
    disk::Digest after{};
    State state = State::disk;
    bool is_on_disk = false;
    bool forks = false;  // in memory, here or further on
    size_t snapshots = 0;
    std::vector<size_t> children;
    std::optional<size_t> branch;
  };

  size_t add_root(uint64_t salt) {
    pages_.push_back({.after = disk::digest_of_salt(salt)});
    return pages_.size() - 1;
  }

  disk::EntryKey key_after(size_t parent, std::vector<TokenId> tokens) const {
    return {Group::full, pages_[parent].after, pages_[parent].key.end(), std::move(tokens)};
  }

  Page& add_page(size_t parent, const std::vector<TokenId>& tokens) {
    pages_[parent].children.push_back(pages_.size());
    return pages_.emplace_back(
        Page{parent, key_after(parent, tokens), disk::digest_after(pages_[parent].after, tokens)});
  }

  void add_stored(size_t parent, const std::vector<TokenId>& tokens) {
    bool is_shown = false;
    for (const size_t child : pages_[parent].children) {
      Page& page = pages_[child];
      const size_t common = common_length(page.key.tokens, tokens);
      if (common == page.key.tokens.size()) page.is_on_disk = true;
      if (common == tokens.size()) is_shown = true;
    }
    if (!is_shown) add_page(parent, tokens).is_on_disk = true;
  }

  std::optional<size_t> begin_branch(size_t index) {
    if (outline_.branches.size() == kMostBranches) return outline_.is_cut = true, std::nullopt;
    const Page& page = pages_[index];
    outline_.branches.push_back({pages_[page.parent].branch, page.key.first_slot, 0, page.state, page.is_on_disk});
    return outline_.branches.size() - 1;
  }

  size_t common_with_siblings(size_t index) const {
    const std::vector<TokenId>& tokens = pages_[index].key.tokens;
    size_t longest = 0;
    for (const size_t sibling : pages_[pages_[index].parent].children) {
      const size_t common = common_length(pages_[sibling].key.tokens, tokens);
      if (common < tokens.size()) longest = std::max(longest, common);
    }
    return longest;
  }

  std::vector<Page> pages_;  // the roots, and then each page after its parent
  size_t root_count_ = 0;
  CacheOutline outline_;
};

}  // namespace

CacheOutline outline_cache(const PageViews& memory, const disk::Shelf* shelf) {
  Outliner outliner(memory);
  if (shelf != nullptr) outliner.add_disk(*shelf);
  return outliner.finish();
}

}  // namespace samovar
