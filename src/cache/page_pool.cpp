#include "cache/page_pool.h"

#include <utility>

#include "base/error.h"

namespace samovar {

PageId PagePool::take() {
  ensure(free_count() > 0, "a page is taken only when one is free");
  ++taken_;
  std::vector<PageId>& list = warm_.empty() ? cold_ : warm_;
  if (list.empty()) return id_at<PageId>(never_used_++);
  const PageId page = list.back();
  list.pop_back();
  return page;
}

void PagePool::give_back(PageId page) {
  --taken_;
  warm_.push_back(page);
}

std::vector<PageId> PagePool::decommit() {
  cold_.insert(cold_.end(), warm_.begin(), warm_.end());
  return std::exchange(warm_, {});
}

}  // namespace samovar
