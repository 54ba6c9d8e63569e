// One tenant's cache, in memory and on disk, as a tree for people to look at.
#pragma once

#include <optional>
#include <vector>

#include "cache/disk/namespace.h"
#include "cache/prefix_tree.h"

namespace samovar {

using PageViews = std::vector<PrefixTree::PageView>;

struct CacheOutline {
  // Several texts pass through a shared page, and one running request through an active one.
  enum class State { shared, active, idle, disk };

  // Pages that follow each other, and are alike.
  struct Branch {
    std::optional<size_t> parent;  // which comes before it
    size_t start = 0;
    size_t token_count = 0;
    State state = State::idle;
    bool is_on_disk = false;
    size_t snapshots = 0;
    std::vector<TokenId> excerpt;  // from where it differs from its siblings, as far as the viewer may see it
  };

  std::vector<Branch> branches;
  bool is_cut = false;
  size_t shared_pages = 0;
  size_t active_pages = 0;
  size_t idle_pages = 0;
};

// The text that a viewer may see. The server cannot tell who sent what is cached, since people share keys or have none.
// So a viewer shows what it knows by bringing it, and gets nothing beyond that.
struct VisibleTexts {
  struct Text {
    uint64_t salt = 0;
    std::vector<TokenId> tokens;
  };
  std::vector<Text> brought;
  bool all_without_salt = false;
};

// It reads the shelf, if there is one, and so is not for the engine's thread.
CacheOutline outline_cache(const PageViews& memory, const disk::Namespace* space, const VisibleTexts& visible);

}  // namespace samovar
