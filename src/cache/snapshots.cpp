// The part of the prefix tree that saves, restores and evicts snapshots of sliding-window and recurrent state.
//
// Snapshots share window pages by reference count. A snapshot may end inside a page that its sequence is still writing,
// since it only covers the slots before its end. A sequence that resumes from it writes to a copy of that page.
#include <algorithm>

#include "base/error.h"
#include "cache/prefix_tree.h"

namespace samovar {
namespace {

// A snapshot's score changes with time, so snapshots cannot be kept sorted. Each eviction compares the snapshots of
// this many nodes, and the next one continues with the following nodes.
constexpr size_t kEvictionSample = 128;

}  // namespace

PrefixTree::Snapshot& PrefixTree::snapshot_at(Match holder, size_t first_slot) {
  return *std::ranges::find(holder.value->snapshots, first_slot + holder.length, &Snapshot::length);
}

// Walks down the tree along `text`, from the node `from`, which ends after `length` of its tokens. A matching snapshot
// may be in any sibling that begins with the right text, not only in the closest one.
PrefixTree::Walk PrefixTree::walk_down(const Node& from, size_t length, TextView text) {
  Walk walk{.cached = length};
  for (const Node* parent = &from; parent != nullptr; length += kPageTokens) {
    const TextView rest = text.from(length);
    const std::vector<Match> holders = parent->snapshot_holders.prefixes_of(rest);
    if (!holders.empty()) walk.snapshot = &snapshot_at(holders.front(), length);
    const Match match = parent->children.closest_to(rest);
    walk.cached = length + match.length;
    parent = match.length == kPageTokens ? match.value : nullptr;
  }
  return walk;
}

// Walks down from the path's last full page.
PrefixTree::Walk PrefixTree::walk_on(const Path& path, TextView text) {
  const size_t full_pages = path.length_ / kPageTokens;
  const Node& last_full = full_pages == 0 ? roots_[path.owner_] : *path.nodes_[full_pages - 1];
  return walk_down(last_full, full_pages * kPageTokens, text);
}

PrefixTree::PrefixMatch PrefixTree::match_prefix(CacheOwner owner, TextView text) const {
  const auto root = roots_.find(owner);
  if (root == roots_.end()) return {};
  const Walk walk = walk_down(root->second, 0, text);
  if (!shape_.needs_snapshots()) return {walk.cached, walk.cached};
  return {walk.cached, walk.snapshot != nullptr ? walk.snapshot->length : 0};
}

// Moves the path to the deepest snapshot along `text`, if that is ahead of it.
void PrefixTree::resume(Path& path, TextView text) {
  Snapshot* snapshot = walk_on(path, text).snapshot;
  if (snapshot == nullptr || snapshot->length <= path.length_) return;
  snapshot->last_used = ++uses_;

  // From here on, taking a page may evict the snapshot.
  const size_t length = snapshot->length;
  const std::optional<PageId> state = snapshot->resume_state.state;
  ResumeState& resume_state = path.resume_state_;
  drop(resume_state);
  resume_state = share_window(snapshot->resume_state, length);
  share_pages(path, text.first(length));
  ensure(path.length_ == length, "a snapshot's tokens have pages");
  if (shape_.has_windows() && length % kPageTokens != 0) {
    const PageId source = resume_state.window.back();
    pool_.give_back(Group::window, source);
    resume_state.window.back() = take_page(Group::window);
    copy(source, resume_state.window.back(), Group::window);
  }
  if (!state) return;
  resume_state.state = take_page(Group::state);
  copy(*state, *resume_state.state, Group::state);
}

// Takes references to the window pages that the token after the first `length` tokens attends to.
PrefixTree::ResumeState PrefixTree::share_window(const ResumeState& resume_state, size_t length) {
  if (!shape_.has_windows()) return {};
  ResumeState shared{{resume_state.window.begin(), resume_state.window.begin() + pages_for(length)},
                     shape_.first_window_page(length)};
  for (const PageId page : std::span(shared.window).subspan(shared.first_window_page)) pool_.share(Group::window, page);
  return shared;
}

void PrefixTree::drop_window_before(size_t page, ResumeState& resume_state) {
  for (size_t& first = resume_state.first_window_page; first < std::min(page, resume_state.window.size()); ++first) {
    pool_.give_back(Group::window, resume_state.window[first]);
  }
}

void PrefixTree::drop(ResumeState& resume_state) {
  drop_window_before(resume_state.window.size(), resume_state);
  if (resume_state.state) pool_.give_back(Group::state, *resume_state.state);
  resume_state = {};
}

std::optional<StateSnapshot> PrefixTree::prepare_snapshot(size_t length, size_t saved) {
  if (!shape_.has_states()) return StateSnapshot{length};
  const double own_score = static_cast<double>(saved) / static_cast<double>(shape_.resume_state_cost(length));
  if (!make_room(shape_.cost.state, own_score)) return std::nullopt;
  return StateSnapshot{length, take_page(Group::state)};
}

void PrefixTree::keep_snapshot(const Path& path, size_t length, std::optional<PageId> state) {
  Snapshot snapshot{length, share_window(path.resume_state_, length), ++uses_};
  snapshot.resume_state.state = state;
  attach(*path.nodes_[(length - 1) / kPageTokens], std::move(snapshot));
}

void PrefixTree::attach(Node& node, Snapshot snapshot) {
  const auto position = std::ranges::lower_bound(node.snapshots, snapshot.length, {}, &Snapshot::length);
  if (position == node.snapshots.end() || position->length != snapshot.length) {
    const size_t own_tokens = (snapshot.length - 1) % kPageTokens + 1;
    snapshot.entry = node.parent->snapshot_holders.insert(node.text.view().first(own_tokens), &node);
    if (node.snapshots.empty()) node.snapshot_position = with_snapshots_.insert(with_snapshots_.end(), &node);
    node.snapshots.insert(position, std::move(snapshot));
    update_evictable(node);
    return;
  }
  position->last_used = std::max(position->last_used, snapshot.last_used);
  drop(snapshot.resume_state);
}

PrefixTree::Snapshot PrefixTree::detach(Node& node, size_t index) {
  Snapshot snapshot = std::move(node.snapshots[index]);
  node.snapshots.erase(node.snapshots.begin() + index);
  node.parent->snapshot_holders.erase(snapshot.entry);
  if (node.snapshots.empty()) with_snapshots_.erase(node.snapshot_position);
  update_evictable(node);
  return snapshot;
}

// A snapshot's value for eviction: the tokens that it saves beyond the previous snapshot, divided by the pages that it
// pins and by its age. So snapshots that lie close together are thinned first.
double PrefixTree::eviction_score(const Node& node, size_t index) const {
  const Snapshot& snapshot = node.snapshots[index];
  size_t before = index > 0 ? node.snapshots[index - 1].length : 0;
  for (const Node* above = node.parent; before == 0 && above != nullptr; above = above->parent) {
    if (!above->snapshots.empty()) before = above->snapshots.back().length;
  }
  const size_t saved = snapshot.length - before;
  const bool ends_its_text = node.users == 0 && node.children.empty() && index + 1 == node.snapshots.size();
  const size_t kept = shape_.resume_state_cost(snapshot.length) + (ends_its_text ? saved / kPageTokens : 0);
  return static_cast<double>(saved) / static_cast<double>(kept * (1 + uses_ - snapshot.last_used));
}

bool PrefixTree::evict_snapshot(double score_below) {
  Node* holder = nullptr;
  size_t index = 0;
  double least = score_below;
  for (size_t left = std::min(with_snapshots_.size(), kEvictionSample); left > 0; --left) {
    Node& node = *with_snapshots_.front();
    with_snapshots_.splice(with_snapshots_.end(), with_snapshots_, node.snapshot_position);
    for (size_t i = 0; i < node.snapshots.size(); ++i) {
      const double value = eviction_score(node, i);
      if (value >= least) continue;
      least = value;
      holder = &node;
      index = i;
    }
  }
  if (holder == nullptr) return false;
  Snapshot evicted = detach(*holder, index);
  drop(evicted.resume_state);
  return true;
}

}  // namespace samovar
