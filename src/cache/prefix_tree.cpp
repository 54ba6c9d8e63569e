#include "cache/prefix_tree.h"

#include <algorithm>

#include "base/error.h"

namespace samovar {
namespace {

// Views of what the page already holds stay valid.
void append_in_place(CacheText& page, TextView more) {
  page.tokens.reserve(kPageTokens);
  if (more.media_count() > 0) page.media.reserve(kPageTokens);
  page.append(more);
}

}  // namespace

PrefixTree::Node& PrefixTree::end_of(const Path& path) {
  return path.nodes_.empty() ? roots_[path.owner_] : *path.nodes_.back();
}

// Evicts until `count` pages are free: idle leaves first, then snapshots that score below `score_below`.
bool PrefixTree::make_room(size_t count, double score_below) {
  do {
    while (!evictable_.empty() && pool_.free_count() < count) erase(*evictable_.begin()->second);
  } while (pool_.free_count() < count && evict_snapshot(score_below));
  return pool_.free_count() >= count;
}

PageId PrefixTree::take_page(Group group) {
  make_room(shape_.cost[group]);
  if (group == Group::full) ++full_pages_;
  return pool_.take(group);
}

void PrefixTree::give_back(PageId page) {
  --full_pages_;
  pool_.give_back(Group::full, page);
}

// Queues a copy. Allocating `to` may have evicted `from`, or even reused it. That is safe, because a freed page keeps
// its bytes until a later copy or run writes to it.
void PrefixTree::copy(PageId from, PageId to, Group group) {
  if (from != to) copies_.push_back({from, to, group});
}

// The new node has one user.
PrefixTree::Node& PrefixTree::add_child(Node& parent, PageId page, TextView text) {
  Node& node = nodes_.emplace_back(Node{.parent = &parent, .page = page, .users = 1});
  node.position = std::prev(nodes_.end());
  append_in_place(node.text, text);
  node.entry = parent.children.insert(node.text, &node);
  return node;
}

void PrefixTree::append(Node& node, TextView text) {
  node.parent->children.erase(node.entry);
  append_in_place(node.text, text);
  node.entry = node.parent->children.insert(node.text, &node);
}

void PrefixTree::update_evictable(Node& node) {
  if (node.parent == nullptr) return;
  if (node.users == 0 && node.children.empty() && node.snapshots.empty()) {
    evictable_.emplace(node.idle_since, &node);
  } else {
    evictable_.erase(node.idle_since);
  }
}

void PrefixTree::add_user(Node& node) {
  if (node.users++ > 0) return;
  --idle_count_;
  update_evictable(node);
}

void PrefixTree::remove_user(Node& node) {
  if (--node.users > 0) return;
  ++idle_count_;
  node.idle_since = ++releases_;
  update_evictable(node);
}

void PrefixTree::erase(Node& node) {
  ensure(node.users == 0 && node.children.empty(), "only an idle leaf is erased");
  while (!node.snapshots.empty()) {
    Snapshot snapshot = detach(node, 0);
    drop(snapshot.resume_state);
  }
  node.parent->children.erase(node.entry);
  update_evictable(*node.parent);
  give_back(node.page);
  evictable_.erase(node.idle_since);
  --idle_count_;
  nodes_.erase(node.position);
}

// Erases `node`, and moves its snapshots to `survivor`, whose text must begin with all of the node's.
void PrefixTree::merge(Node& node, Node& survivor) {
  while (!node.snapshots.empty()) attach(survivor, detach(node, 0));
  erase(node);
}

// Releases the path's last node. A partly filled page is redundant if a sibling begins with the same text.
void PrefixTree::pop(Path& path) {
  Node& node = *path.nodes_.back();
  path.nodes_.pop_back();
  path.pages_.pop_back();
  path.length_ = path.nodes_.size() * kPageTokens;
  remove_user(node);
  if (node.text.size() == kPageTokens) return;
  const Match longer = node.parent->children.closest_to(node.text, &node);
  if (longer.length == node.text.size()) return merge(node, *longer.value);
  remove_prefixes_of(node);
}

// Erases the idle siblings whose text is a proper prefix of the node's.
void PrefixTree::remove_prefixes_of(Node& node) {
  for (const Match shorter : node.parent->children.prefixes_of(node.text.view().first(node.text.size() - 1))) {
    if (shorter.value->users == 0) merge(*shorter.value, node);
  }
}

size_t PrefixTree::pages_in_use(CacheOwner owner, TextView text) const {
  const auto root = roots_.find(owner);
  if (root == roots_.end()) return 0;
  size_t count = 0;
  for (const Node* node = &root->second;; ++count) {
    const Match match = node->children.closest_to(text.from(count * kPageTokens));
    if (match.length < kPageTokens || match.value->users == 0) return count;
    node = match.value;
  }
}

void PrefixTree::skip_cached_prefix(Path& path, TextView text) {
  if (path.is_private_ || path.is_importing_ || text.size() <= path.length_) return;
  if (shape_.needs_snapshots()) {
    resume(path, text);
  } else if (const size_t cached = walk_on(path, text).cached; cached > path.length_) {
    share_pages(path, text.first(cached));
  }
}

// Extends the path over the cached pages that match `text`: shares whole pages, and copies a partial match.
void PrefixTree::share_pages(Path& path, TextView text) {
  if (const size_t filled = path.length_ % kPageTokens; filled != 0) {
    if (end_of(path).parent->children.closest_to(text.from(path.length_ - filled)).length <= filled) return;
    pop(path);
  }
  while (path.length_ % kPageTokens == 0) {
    Node& parent = end_of(path);
    const TextView rest = text.from(path.length_);
    auto [node, length] = parent.children.closest_to(rest);
    if (length == 0) return;
    // A partly filled page can have only one user, because that user appends to it.
    if (length == kPageTokens || (length == node->text.size() && node->users == 0)) {
      add_user(*node);
    } else {
      const PageId source = node->page;
      node = &add_child(parent, take_page(), rest.first(length));
      copy(source, node->page);
    }
    path.nodes_.push_back(node);
    path.pages_.push_back(node->page);
    path.length_ += length;
  }
}

void PrefixTree::reserve(Path& path, size_t slots) {
  while (path.pages_.size() < pages_for(slots)) path.pages_.push_back(take_page());
  ResumeState& resume_state = path.resume_state_;
  while (shape_.has_windows() && resume_state.window.size() < pages_for(slots))
    resume_state.window.push_back(take_page(Group::window));
  if (shape_.has_states() && !resume_state.state) resume_state.state = take_page(Group::state);
}

size_t PrefixTree::reserve_free(Path& path, size_t slots) {
  while (path.pages_.size() < pages_for(slots) && pool_.free_count() >= shape_.cost.full + shape_.cost.window)
    reserve(path, (path.pages_.size() + 1) * kPageTokens);
  return std::min(slots, path.pages_.size() * kPageTokens);
}

void PrefixTree::trim(Path& path, size_t slots) {
  for (; path.pages_.size() > pages_for(slots); path.pages_.pop_back()) give_back(path.pages_.back());
  for (std::vector<PageId>& window = path.resume_state_.window; window.size() > pages_for(slots); window.pop_back())
    pool_.give_back(Group::window, window.back());
}

void PrefixTree::extend(Path& path, TextView text, std::span<const StateSnapshot> snapshots) {
  ensure(path.pages_.size() == pages_for(path.length_ + text.size()), "a path has just the pages that it fills");
  if (path.is_private_) {
    path.length_ += text.size();
    return;
  }
  while (!text.empty()) {
    const size_t index = path.length_ / kPageTokens;
    const TextView piece = text.first(std::min(text.size(), kPageTokens - path.length_ % kPageTokens));
    text = text.from(piece.size());
    path.length_ += piece.size();
    if (index == path.nodes_.size()) {
      path.nodes_.push_back(&add_child(end_of(path), path.pages_[index], piece));
    } else {
      append(*path.nodes_.back(), piece);
    }
    Node& node = *path.nodes_.back();
    if (node.text.size() < kPageTokens) continue;

    // Deduplication: equal texts give bit-identical KV, so an existing page can replace the one just filled.
    const auto [duplicate, length] = node.parent->children.closest_to(node.text, &node);
    if (length < kPageTokens) {
      remove_prefixes_of(node);
      continue;
    }
    add_user(*duplicate);
    remove_user(node);
    merge(node, *duplicate);
    path.nodes_.back() = duplicate;
    path.pages_[index] = duplicate->page;
  }
  for (const StateSnapshot& save : snapshots) {
    keep_snapshot(path, save.length, shape_.has_states() ? std::optional(save.state) : std::nullopt);
  }
  drop_window_before(shape_.first_window_page(path.length_), path.resume_state_);
}

void PrefixTree::release(Path& path) {
  if (shape_.needs_snapshots() && path.length_ > 0 && !path.is_importing_)
    keep_snapshot(path, path.length_, std::exchange(path.resume_state_.state, {}));
  abandon(path);
}

void PrefixTree::abandon(Path& path) {
  drop(path.resume_state_);
  for (; path.pages_.size() > path.nodes_.size(); path.pages_.pop_back()) give_back(path.pages_.back());
  while (!path.nodes_.empty()) pop(path);
  path = Path(path.owner_);
  // Every cache salt gets a root, so empty roots pile up. This runs only when at least half of them are empty.
  if (roots_.size() > 2 * nodes_.size()) {
    std::erase_if(roots_, [](const auto& root) { return root.second.children.empty(); });
  }
}

void PrefixTree::forget(Path& path) {
  for (Node* node = &end_of(path); node->users == 1 && node->children.empty(); node = &end_of(path)) {
    path.pages_.erase(path.pages_.begin() + path.nodes_.size() - 1);
    path.nodes_.pop_back();
    remove_user(*node);
    erase(*node);
  }
  abandon(path);
}

bool PrefixTree::cut_out(Path& path, size_t first, size_t count) {
  std::vector<PageId> pages = path.pages_;
  const size_t length = path.length_ - count * kPageTokens;
  const auto cut = pages.begin() + first;
  if (path.is_private_) {
    std::for_each(cut, cut + count, [&](PageId page) { give_back(page); });
    pages.erase(cut, cut + count);
  } else {
    pages.erase(cut, cut + count);
    release(path);
    if (available() < pages.size()) return false;
    // The old pages are evicted from the end, if at all, so going backwards copies each before it is overwritten.
    for (size_t i = pages.size(); i-- > 0;) {
      const PageId source = std::exchange(pages[i], take_page());
      if (i >= first) copy(source, pages[i]);
    }
  }
  path.pages_ = std::move(pages);
  path.length_ = length;
  path.is_private_ = true;
  return true;
}

std::vector<GroupPage> PrefixTree::shrink(size_t count) {
  if (!copies_.empty()) return {};  // a pending copy may still read an idle or free page
  make_room(pool_.free_count() + std::min(count, pool_.capacity()));
  return pool_.decommit(0);
}

}  // namespace samovar
