#include "engine/cache_outline.h"

#include <algorithm>
#include <deque>
#include <map>

#include "cache/token_index.h"

namespace samovar {
namespace {

constexpr size_t kMaxBranches = 2000;
constexpr size_t kMaxListings = 2048;  // each reads a folder
constexpr size_t kMaxReads = 4096;     // each reads one entry's tokens
constexpr size_t kExcerptTokens = 32;

class Outliner {
 public:
  Outliner(const PageViews& memory, const VisibleTexts& visible) {
    add_root(0);
    for (const auto& view : memory) add_root(view.salt);
    for (const auto& text : visible.brought) add_root(text.salt);
    root_count_ = pages_.size();
    for (const auto& view : memory) {
      Page& page = add_page(view.parent ? root_count_ + *view.parent : roots_.at(view.salt), view.text);
      page.state = view.users > 1 ? State::shared : view.users == 1 ? State::active : State::idle;
      page.snapshots = view.snapshots;
    }
    for (size_t i = pages_.size(); i-- > root_count_;) {
      Page& page = pages_[i];
      if (page.child_count > 1) page.forks = true;
      if (page.forks) {
        page.state = State::shared;
        pages_[page.parent].forks = true;
      }
      if (page.state == State::shared) ++outline_.shared_pages;
      if (page.state == State::active) ++outline_.active_pages;
      if (page.state == State::idle) ++outline_.idle_pages;
    }
  }

  void add_disk(const disk::Namespace& space) {
    for (size_t i = root_count_; i < pages_.size(); ++i) pages_[i].is_on_disk = space.has(pages_[i].key);
    size_t listings = 0;
    size_t reads = 0;
    for (size_t i = 0; i < pages_.size() && !outline_.is_cut; ++i) {
      if (i >= root_count_ && (!pages_[i].is_on_disk || pages_[i].key.text.size() < kPageTokens)) continue;
      for (const disk::EntryKey& key : space.siblings_of(key_after(i, {}), kMaxReads - reads)) {
        add_stored(i, key.text);
        ++reads;
      }
      outline_.is_cut = ++listings == kMaxListings || reads == kMaxReads;
    }
  }

  // Makes visible the pages along a sequence, and the matching start of the page where the cache diverges from it.
  void reveal(const VisibleTexts::Text& brought) {
    TextView rest = brought.text;
    for (size_t parent = roots_.at(brought.salt);; rest = rest.from(kPageTokens)) {
      const auto [index, length] = pages_[parent].children.closest_to(rest);
      if (length == 0) return;
      pages_[index].visible = std::max(pages_[index].visible, length);
      if (length < kPageTokens) return;
      parent = index;
    }
  }

  void reveal_all_without_salt() {
    pages_[roots_.at(0)].visible = kPageTokens;
    for (size_t i = root_count_; i < pages_.size(); ++i) pages_[i].visible = pages_[pages_[i].parent].visible;
  }

  CacheOutline finish() {
    for (size_t i = root_count_; i < pages_.size(); ++i) {
      Page& page = pages_[i];
      const Page& parent = pages_[page.parent];
      if (page.parent >= root_count_ && !parent.branch) continue;
      const bool goes_on = parent.branch && parent.child_count == 1 && parent.state == page.state &&
                           parent.is_on_disk == page.is_on_disk;
      page.branch = goes_on ? parent.branch : begin_branch(i);
      if (!page.branch) continue;
      CacheOutline::Branch& branch = outline_.branches[*page.branch];
      branch.token_count += page.key.text.size();
      branch.snapshots += page.snapshots;
      std::span<const TokenId> own = page.key.text.tokens;
      own = own.first(std::min(own.size(), page.visible));
      if (!goes_on) own = own.subspan(std::min(own.size(), common_with_siblings(i)));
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
    bool forks = false;  // the tree in memory branches at this page or below it
    size_t snapshots = 0;
    size_t visible = 0;  // how many of its first tokens the viewer may see
    TokenIndex<size_t> children;
    size_t child_count = 0;
    std::optional<size_t> branch;
  };

  void add_root(uint64_t salt) {
    if (roots_.emplace(salt, pages_.size()).second) pages_.push_back({.after = disk::digest_of_salt(salt)});
  }

  disk::EntryKey key_after(size_t parent, CacheText text) const {
    return {Group::full, pages_[parent].after, pages_[parent].key.end(), std::move(text)};
  }

  Page& add_page(size_t parent, const CacheText& text) {
    Page& page =
        pages_.emplace_back(Page{parent, key_after(parent, text), disk::digest_after(pages_[parent].after, text)});
    pages_[parent].children.insert(page.key.text, pages_.size() - 1);
    ++pages_[parent].child_count;
    return page;
  }

  void add_stored(size_t parent, const CacheText& text) {
    const TokenIndex<size_t>& children = pages_[parent].children;
    for (const auto& shorter : children.prefixes_of(text)) pages_[shorter.value].is_on_disk = true;
    if (children.closest_to(text).length < text.size()) add_page(parent, text).is_on_disk = true;
  }

  std::optional<size_t> begin_branch(size_t index) {
    if (outline_.branches.size() == kMaxBranches) {
      outline_.is_cut = true;
      return std::nullopt;
    }
    const Page& page = pages_[index];
    outline_.branches.push_back({pages_[page.parent].branch, page.key.first_slot, 0, page.state, page.is_on_disk});
    return outline_.branches.size() - 1;
  }

  size_t common_with_siblings(size_t index) const {
    const Page& page = pages_[index];
    const size_t common = pages_[page.parent].children.closest_to(page.key.text, index).length;
    return common < page.key.text.size() ? common : 0;
  }

  std::map<uint64_t, size_t> roots_;  // by salt
  std::deque<Page> pages_;            // the roots, and then each page after its parent
  size_t root_count_ = 0;
  CacheOutline outline_;
};

}  // namespace

CacheOutline outline_cache(const PageViews& memory, const disk::Namespace* space, const VisibleTexts& visible) {
  Outliner outliner(memory, visible);
  if (space != nullptr) outliner.add_disk(*space);
  if (visible.all_without_salt) outliner.reveal_all_without_salt();
  for (const VisibleTexts::Text& text : visible.brought) outliner.reveal(text);
  return outliner.finish();
}

}  // namespace samovar
