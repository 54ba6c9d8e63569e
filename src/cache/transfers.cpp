// The part of the prefix tree that works outside steps: locating a sequence's pages for export, importing pages from
// disk, erasing a sequence, and listing the tree.
#include <algorithm>

#include "cache/prefix_tree.h"

namespace samovar {

PrefixTree::Location PrefixTree::locate(CacheOwner owner, TextView text) const {
  Location location;
  const auto root = roots_.find(owner);
  for (const Node* parent = root == roots_.end() ? nullptr : &root->second; parent != nullptr;) {
    const TextView rest = text.from(location.cached);
    for (const Match holder : parent->snapshot_holders.prefixes_of(rest)) {
      const Snapshot& snapshot = snapshot_at(holder, location.cached);
      location.snapshots.push_back(
          {snapshot.length, snapshot.resume_state.window, snapshot.resume_state.state.value_or(PageId{})});
    }
    const Match match = parent->children.closest_to(rest);
    if (match.length > 0) location.pages.push_back(match.value->page);
    location.cached += match.length;
    parent = match.length == kPageTokens ? match.value : nullptr;
  }
  std::ranges::sort(location.snapshots, {}, &Location::Snapshot::length);
  return location;
}

void PrefixTree::begin_import(Path& path, TextView text) {
  ResumeState& resume_state = path.resume_state_;
  drop(resume_state);
  share_pages(path, text);
  if (shape_.has_windows()) {
    resume_state.first_window_page = shape_.first_window_page(text.size());
    resume_state.window.resize(resume_state.first_window_page);
  }
  path.is_importing_ = true;
}

void PrefixTree::end_import(Path& path) {
  path.is_importing_ = false;
  if (!shape_.needs_snapshots()) return;
  const std::optional<StateSnapshot> save = prepare_snapshot(path.length_, path.length_);
  if (!save) return;
  if (path.resume_state_.state) copy(*path.resume_state_.state, save->state, Group::state);
  keep_snapshot(path, path.length_, shape_.has_states() ? std::optional(save->state) : std::nullopt);
}

// Erases the idle nodes of a subtree, including its root.
void PrefixTree::erase_idle_from(Node& node) {
  std::vector<Node*> below{&node};
  for (size_t i = 0; i < below.size(); ++i) {
    for (const auto& [text, child] : below[i]->children) below.push_back(child);
  }
  for (; !below.empty(); below.pop_back()) {
    if (below.back()->users == 0) erase(*below.back());
  }
}

void PrefixTree::erase_sequence(CacheOwner owner, TextView text) {
  Node* node = &roots_[owner];
  while (text.size() > kPageTokens) {
    const Match match = node->children.closest_to(text);
    if (match.length < kPageTokens) break;
    node = match.value;
    text = text.from(kPageTokens);
  }
  for (Node* longer : node->children.extensions_of(text)) erase_idle_from(*longer);
  for (const Match shorter : node->children.prefixes_of(text)) erase_idle_from(*shorter.value);
  while (node->parent != nullptr && node->users == 0 && node->children.empty())
    erase(*std::exchange(node, node->parent));
}

std::vector<PrefixTree::PageView> PrefixTree::view(TenantId tenant) const {
  std::vector<PageView> views;
  std::vector<const Node*> nodes;
  const auto add_children = [&](const Node& node, std::optional<size_t> index, uint64_t salt) {
    for (const auto& [text, child] : node.children) {
      views.push_back({index, salt, child->text, child->users, child->snapshots.size()});
      nodes.push_back(child);
    }
  };
  for (const auto& [owner, root] : roots_) {
    if (owner.tenant == tenant) add_children(root, std::nullopt, owner.salt);
  }
  for (size_t i = 0; i < nodes.size(); ++i) add_children(*nodes[i], i, views[i].salt);
  return views;
}

}  // namespace samovar
