// A back end without a model. Each slot holds a hash of all that its token saw, read through the page table, and the
// logits are made from that hash. Any wrong, stale or missing page changes them. Window pages and states hold the
// same hashes, and each run checks them against its full pages.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "base/log.h"
#include "engine/engine.h"
#include "engine/fake_encoder.h"

namespace samovar::test {

constexpr size_t kFakeVocabulary = 8;
constexpr size_t kFakeCachedRows = 80;                           // of pictures
constexpr auto kNanToken = id_at<TokenId>(kFakeVocabulary - 1);  // never generated; whatever sees it gives NaN

inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15U;
  return hash ^ hash >> 29;
}

struct FakeSlot {
  TokenId token{};
  size_t position = 0;
  uint64_t hash = 0;
};

class FakeBackend final : public Backend {
 public:
  explicit FakeBackend(const BackendLimits& limits, const CacheShape& shape = {}) : limits_(limits), shape_(shape) {}

  void submit(const StepBatch& batch) override {
    if (lacks_memory) throw std::bad_alloc();
    size_t committed = 0;
    for (const Group group : kGroups) committed += pages_[group].size() * shape_.cost[group];
    EXPECT_LE(committed, limits_.pages) << "the groups together hold more memory than the budget";
    for (const Replay& replay : batch.replays) {
      for (size_t i = 0; i < replay.count; ++i)
        state(replay.state) = mix(state(replay.state), draft_hashes_.at(replay.first + i));
    }
    for (const PageCopy& copy : batch.copies) page(copy.group, copy.to) = page(copy.group, copy.from);
    draft_hashes_.clear();
    logits_.clear();
    std::set<PageId> written;
    size_t rows = 0;
    for (const Run& run : batch.runs) {
      const size_t end = run.first_slot + run.tokens.size();
      for (size_t i = run.first_slot / kPageTokens; i < pages_for(end); ++i) {
        EXPECT_TRUE(written.insert(run.page_table[i]).second) << "two runs write to one page";
      }
      EXPECT_LE(end, limits_.context);
      const MediaSpan* last_span = run.span_at(end - 1);
      EXPECT_FALSE(needs_whole_spans && last_span != nullptr && last_span->end_slot() > end) << "a span is cut";
      evaluate(run);
      if (shape_.has_windows()) check_window(run);
      if (shape_.has_states()) check_state(run);
      rows += run.tokens.size();
    }
    EXPECT_TRUE(rows > 0 || may_wait) << "a step must make headway";
    EXPECT_LE(rows, limits_.rows);
    EXPECT_LE(logits_.size(), limits_.outputs * kFakeVocabulary);
    EXPECT_LE(draft_hashes_.size(), limits_.draft_rows);
    token_count += rows;
    ++step_count;
  }

  Logits wait() override { return {logits_.data(), kFakeVocabulary, kFakeVocabulary}; }

  void discard(Group group, PageId id) override {
    pages_[group].erase(id);
    ++discard_count;
  }

  size_t page_bytes(Group /*group*/) const override { return sizeof(Page); }

  void export_page(Group group, PageId id, size_t slot_count, std::span<std::byte> bytes) override {
    Page copy = pages_[group].at(id);
    std::fill(copy.begin() + slot_count, copy.end(), FakeSlot{});
    std::ranges::copy(std::as_bytes(std::span(copy)), bytes.begin());
  }

  void import_page(Group group, PageId id, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(page(group, id))).begin());
  }

  bool may_wait = false;  // allows empty steps, as when requests wait for the disk or for a mask
  bool lacks_memory = false;
  bool needs_whole_spans = false;
  size_t token_count = 0;
  size_t step_count = 0;
  size_t discard_count = 0;
  std::vector<FakeSlot> last_seen;  // the slots that the last evaluated token attended to, including its own

 private:
  using Page = std::array<FakeSlot, kPageTokens>;

  Page& page(Group group, PageId id) {
    EXPECT_LT(index_of(id), (PerGroup<size_t>{limits_.pages, limits_.window_pages, limits_.states}[group]));
    return pages_[group][id];
  }
  FakeSlot& slot_of(const Run& run, Group group, size_t slot) {
    return page(group, run.table(group)[slot / kPageTokens])[slot % kPageTokens];
  }
  uint64_t& state(PageId id) { return page(Group::state, id).front().hash; }

  void check_window(const Run& run) {
    for (size_t slot = run.first_slot; slot < run.end_slot(); ++slot)
      slot_of(run, Group::window, slot) = last_seen[slot];
    for (size_t slot = run.first_slot + 1 - std::min(shape_.window, run.first_slot + 1); slot < run.end_slot();
         ++slot) {
      ASSERT_EQ(slot_of(run, Group::window, slot).hash, last_seen[slot].hash) << "in the window, at " << slot;
    }
  }

  void check_state(const Run& run) {
    const auto state_after = [&](size_t length) {
      uint64_t hash = 0;
      for (const FakeSlot& slot : std::span(last_seen).first(length)) hash = mix(hash, slot.hash);
      return hash;
    };
    ASSERT_TRUE(run.first_slot == 0 || state(run.state) == state_after(run.first_slot)) << "a wrong state";
    const size_t verified = run.end_slot() - run.draft_count;
    for (const StateSnapshot& save : run.saves) {
      ASSERT_TRUE(save.length > run.first_slot && save.length <= verified);
      state(save.state) = state_after(save.length);
    }
    state(run.state) = state_after(verified);
    for (const FakeSlot& slot : std::span(last_seen).subspan(verified)) draft_hashes_.push_back(slot.hash);
  }

  static size_t input_of(const Run& run, size_t slot) {
    const MediaSpan* span = run.span_at(slot);
    if (span == nullptr) return index_of(run.tokens[slot - run.first_slot]);
    return kFakeVocabulary + static_cast<size_t>(span->rows[slot - span->first_slot]);
  }

  void evaluate(const Run& run) {
    const size_t end = run.first_slot + run.tokens.size();
    uint64_t hash = 1;
    bool broken = false;
    last_seen.clear();
    Page* slots = nullptr;
    for (size_t slot = 0; slot < end; ++slot) {
      if (slot % kPageTokens == 0) slots = &page(Group::full, run.page_table[slot / kPageTokens]);
      FakeSlot& held = (*slots)[slot % kPageTokens];
      if (slot >= run.first_slot) {
        const auto [time, line, column] = run.position_of(slot);
        const size_t position = time + ((line - time) << 20) + ((column - time) << 40);
        held = {run.tokens[slot - run.first_slot], time, mix(mix(hash, input_of(run, slot)), position)};
      }
      last_seen.push_back(held);
      hash = mix(hash, held.hash);
      broken = broken || held.token == kNanToken;
      for (size_t token = 0; slot + run.output_count >= end && token < kFakeVocabulary; ++token) {
        logits_.push_back(broken                         ? NAN
                          : token == index_of(kNanToken) ? -100
                                                         : static_cast<float>(mix(hash, token) % 4096) / 1024);
      }
    }
  }

  BackendLimits limits_;
  CacheShape shape_;
  PerGroup<std::map<PageId, Page>> pages_;  // the pages that have memory committed
  std::vector<uint64_t> draft_hashes_;
  std::vector<float> logits_;
};

// Adds the least room that the shape needs besides full pages.
inline SchedulerOptions with_shape(SchedulerOptions options, const CacheShape& shape) {
  BackendLimits& limits = options.limits;
  options.shape = shape;
  limits.pages += shape.resume_state_cost(limits.context, limits.rows);
  limits.window_pages = shape.has_windows() ? limits.pages / shape.cost.window : 0;
  limits.states = shape.has_states() ? limits.pages / shape.cost.state : 0;
  limits.draft_rows = 5;
  return options;
}

constexpr CacheShape kWindowShape{{.full = 1, .window = 3}, 100};
constexpr CacheShape kRecurrentShape{{.full = 1, .state = 5}};

struct FakeEngine {
  explicit FakeEngine(const SchedulerOptions& options, const SpeculationOptions& speculation = {},
                      std::unique_ptr<Drafter> draft_model = {}, double min_sampling_seconds = 1e9)
      : backend(new FakeBackend(options.limits, options.shape)),
        encoder(new FakeEncoder),
        engine(std::unique_ptr<Backend>(backend),
               // Steps are as large as the limits allow, whatever the clock says.
               {.scheduling = options,
                .speculation = speculation,
                .vocabulary_size = kFakeVocabulary,
                .page_bytes = size_t{1} << 26,
                .media_bytes = kFakeCachedRows * sizeof(float),
                .prefill_seconds_with_decode = 1e9,
                .prefill_seconds_alone = 1e9,
                .min_sampling_seconds = min_sampling_seconds,
                .free_memory = [this] { return free_memory; }},
               make_drafters(speculation, std::move(draft_model)), std::unique_ptr<MediaEncoder>(encoder)) {
    backend->needs_whole_spans = options.needs_whole_spans;
    set_log_level(LogLevel::error);
  }

  std::vector<Outcome> finish() {
    std::vector<Outcome> outcomes;
    while (!engine.is_idle()) std::ranges::copy(engine.step(), std::back_inserter(outcomes));
    return outcomes;
  }

  uint64_t free_memory = UINT64_MAX;
  FakeBackend* backend;
  FakeEncoder* encoder;
  Engine engine;
};

}  // namespace samovar::test
