#include "cache/page_pool.h"

#include "base/error.h"

namespace samovar {

PageId PagePool::take(Group group) {
  ensure(free_count() >= cost_[group], "a page is taken only when there is room for it");
  Shelf& shelf = shelves_[group];
  taken_ += cost_[group];
  if (shelf.warm.empty()) committed_ += cost_[group];
  std::vector<PageId>& list = shelf.warm.empty() ? shelf.cold : shelf.warm;
  if (list.empty()) {
    list.push_back(id_at<PageId>(shelf.holders.size()));
    shelf.holders.push_back(0);
  }
  const PageId page = list.back();
  list.pop_back();
  share(group, page);
  return page;
}

void PagePool::give_back(Group group, PageId page) {
  Shelf& shelf = shelves_[group];
  if (--shelf.holders[index_of(page)] > 0) return;
  taken_ -= cost_[group];
  shelf.warm.push_back(page);
}

std::vector<GroupPage> PagePool::decommit(size_t most) {
  std::vector<GroupPage> pages;
  for (const Group group : kGroups) {
    for (Shelf& shelf = shelves_[group]; committed_ > most && !shelf.warm.empty(); shelf.warm.pop_back()) {
      pages.push_back({group, shelf.warm.back()});
      shelf.cold.push_back(shelf.warm.back());
      committed_ -= cost_[group];
    }
  }
  return pages;
}

}  // namespace samovar
