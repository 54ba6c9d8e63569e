#include "cache/page_pool.h"

#include "base/error.h"

namespace samovar {

PageId PagePool::take(Group group) {
  ensure(free_count() >= cost_[group], "a page is taken only when there is room for it");
  GroupState& state = groups_[group];
  taken_ += cost_[group];
  if (state.warm.empty()) committed_ += cost_[group];
  std::vector<PageId>& list = state.warm.empty() ? state.cold : state.warm;
  if (list.empty()) {
    list.push_back(id_at<PageId>(state.ref_counts.size()));
    state.ref_counts.push_back(0);
  }
  const PageId page = list.back();
  list.pop_back();
  share(group, page);
  return page;
}

void PagePool::give_back(Group group, PageId page) {
  GroupState& state = groups_[group];
  if (--state.ref_counts[index_of(page)] > 0) return;
  taken_ -= cost_[group];
  state.warm.push_back(page);
}

std::vector<GroupPage> PagePool::decommit(size_t most) {
  std::vector<GroupPage> pages;
  for (const Group group : kGroups) {
    for (GroupState& state = groups_[group]; committed_ > most && !state.warm.empty(); state.warm.pop_back()) {
      pages.push_back({group, state.warm.back()});
      state.cold.push_back(state.warm.back());
      committed_ -= cost_[group];
    }
  }
  return pages;
}

}  // namespace samovar
