// Reads, writes and frees a back end's pages between steps.
#pragma once

#include <algorithm>
#include <span>

#include "engine/scheduler.h"

namespace samovar {

class PageMover {
 public:
  PageMover(Backend& backend, Scheduler& scheduler) : backend_(backend), scheduler_(scheduler) {}

  size_t page_bytes(Group group) const { return backend_.page_bytes(group); }

  void expect_exports(std::span<const GroupPage> pages) const {
    catch_up();
    backend_.expect_exports(pages);
  }

  void export_page(GroupPage from, size_t slot_count, std::span<std::byte> bytes) const {
    catch_up();
    backend_.export_page(from.group, from.page, slot_count, bytes);
  }

  void import_page(GroupPage to, std::span<const std::byte> bytes) const {
    catch_up();
    backend_.import_page(to.group, to.page, bytes);
  }

  // Returns their worth in pages of the full group.
  size_t discard(std::span<const GroupPage> pages) const {
    size_t count = 0;
    for (const auto& [group, page] : pages) {
      backend_.discard(group, page);
      count += scheduler_.shape().cost[group];
    }
    return count;
  }

  // Frees the surplus before the step takes new pages, which a device may have no other room for. Pages that the step
  // still copies go after it.
  Logits evaluate(const Scheduler::Step& step) const {
    std::vector<GroupPage> surplus = scheduler_.tree().take_surplus();
    const auto later =
        std::partition(surplus.begin(), surplus.end(), [&](GroupPage page) { return !touches(step, page); });
    discard({surplus.begin(), later});
    backend_.submit({step.copies, step.runs, step.replays});
    const Logits logits = backend_.wait();
    discard({later, surplus.end()});
    return logits;
  }

  // Makes the pages hold what the tree says of them.
  void catch_up() const {
    const Scheduler::Step pending = scheduler_.take_pending_copies();
    if (!pending.copies.empty() || !pending.replays.empty()) {
      backend_.submit({.copies = pending.copies, .replays = pending.replays});
      backend_.wait();
    }
    discard(scheduler_.tree().take_surplus());
  }

 private:
  static bool touches(const Scheduler::Step& step, GroupPage page) {
    const auto copies_it = [&](const PageCopy& copy) {
      return copy.group == page.group && (copy.from == page.page || copy.to == page.page);
    };
    return std::ranges::any_of(step.copies, copies_it) ||
           (page.group == Group::state && std::ranges::count(step.replays, page.page, &Replay::state) > 0);
  }

  Backend& backend_;
  Scheduler& scheduler_;
};

}  // namespace samovar
