// A summary of one tenant's prefix cache, in memory and on disk, as a tree for the web page's cache view.
#pragma once

#include <optional>
#include <vector>

#include "cache/disk/namespace.h"
#include "cache/prefix_tree.h"

namespace samovar {

using PageViews = std::vector<PrefixTree::PageView>;

struct CacheOutline {
  // A shared page is part of several sequences. An active one is used by one running request.
  enum class State { shared, active, idle, disk };

  // A chain of consecutive pages in the same state.
  struct Branch {
    std::optional<size_t> parent;  // an index into `branches`, lower than this branch's own
    size_t start = 0;
    size_t token_count = 0;
    State state = State::idle;
    bool is_on_disk = false;
    size_t snapshots = 0;
    std::vector<TokenId> excerpt;  // starts where the branch differs from its siblings; only visible tokens
  };

  std::vector<Branch> branches;
  // Whether a limit on the outline's size or on disk reads left branches out.
  bool is_cut = false;
  size_t shared_pages = 0;
  size_t active_pages = 0;
  size_t idle_pages = 0;
};

// The tokens that a viewer may see. The server cannot tell who sent a cached sequence, since people share API keys or
// have none. So the viewer supplies the sequences that it already knows, and sees no tokens beyond those.
struct VisibleTexts {
  struct Text {
    uint64_t salt = 0;
    CacheText text;
  };
  std::vector<Text> brought;
  bool all_without_salt = false;
};

// Reads from disk if `space` is not null, so do not call it on the engine's thread.
CacheOutline outline_cache(const PageViews& memory, const disk::Namespace* space, const VisibleTexts& visible);

}  // namespace samovar
