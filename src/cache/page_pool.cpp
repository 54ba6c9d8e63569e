#include "cache/page_pool.h"

#include "base/error.h"

namespace samovar {

PageId PagePool::take(Group group) {
  ensure(free_count() >= cost_[group], "a page is taken only when there is room for it");
  Namespace& space = namespaces_[group];
  taken_ += cost_[group];
  if (space.warm.empty()) committed_ += cost_[group];
  std::vector<PageId>& list = space.warm.empty() ? space.cold : space.warm;
  if (list.empty()) {
    list.push_back(id_at<PageId>(space.holders.size()));
    space.holders.push_back(0);
  }
  const PageId page = list.back();
  list.pop_back();
  share(group, page);
  return page;
}

void PagePool::give_back(Group group, PageId page) {
  Namespace& space = namespaces_[group];
  if (--space.holders[index_of(page)] > 0) return;
  taken_ -= cost_[group];
  space.warm.push_back(page);
}

std::vector<GroupPage> PagePool::decommit(size_t most) {
  std::vector<GroupPage> pages;
  for (const Group group : kGroups) {
    for (Namespace& space = namespaces_[group]; committed_ > most && !space.warm.empty(); space.warm.pop_back()) {
      pages.push_back({group, space.warm.back()});
      space.cold.push_back(space.warm.back());
      committed_ -= cost_[group];
    }
  }
  return pages;
}

}  // namespace samovar
