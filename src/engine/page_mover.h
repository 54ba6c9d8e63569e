// Keeps the back end's KV cache pages in line with the scheduler, which only does the bookkeeping. Pending page copies
// are made before a page is exported or imported, and the memory of surplus pages is freed. Every step
// reaches the back end through evaluate().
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

  // Frees the pages' memory. Returns their total size, in full-attention pages.
  size_t discard(std::span<const GroupPage> pages) const {
    size_t count = 0;
    for (const auto& [group, page] : pages) {
      backend_.discard(group, page);
      count += scheduler_.shape().cost[group];
    }
    return count;
  }

  // A device frees the memory of discarded pages with its next step. This runs an empty one.
  void release_discarded() const {
    backend_.submit({});
    backend_.wait();
  }

  // Runs a step. Surplus pages are freed first, because a device may need their memory for the step's new pages. Those
  // that the step still copies or replays are freed afterwards.
  Logits evaluate(const Scheduler::Step& step, bool wants_only_top_logits = false,
                  std::span<const float> hidden_rows = {}) const {
    std::vector<GroupPage> surplus = scheduler_.tree().take_surplus();
    const auto later =
        std::partition(surplus.begin(), surplus.end(), [&](GroupPage page) { return !touches(step, page); });
    discard({surplus.begin(), later});
    backend_.submit({step.copies, step.runs, step.replays, wants_only_top_logits, hidden_rows});
    const Logits logits = backend_.wait();
    discard({later, surplus.end()});
    return logits;
  }

  // Runs a draft pass between steps. The pending copies and replays go with it.
  Logits run_draft_pass(std::span<const Run> runs, std::span<const float> hidden_rows) const {
    Scheduler::Step step = scheduler_.take_pending_copies();
    step.runs.assign(runs.begin(), runs.end());
    return evaluate(step, /*wants_only_top_logits=*/true, hidden_rows);
  }

  // Carries out the pending copies and replays, so that each page holds what the prefix tree says it does.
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
