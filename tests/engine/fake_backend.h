// A back end without a model. Each slot holds a hash of all that its token saw, read through the page table, and the
// logits are made from that hash. Any wrong, stale or missing page changes them.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <vector>

#include "base/log.h"
#include "engine/engine.h"

namespace samovar::test {

constexpr size_t kFakeVocabulary = 8;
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
  explicit FakeBackend(const BackendLimits& limits) : limits_(limits), pages_(limits.pages) {}

  void submit(const StepBatch& batch) override {
    for (const PageCopy& copy : batch.copies) pages_.at(index_of(copy.to)) = pages_.at(index_of(copy.from));
    logits_.clear();
    std::set<PageId> written;
    size_t rows = 0;
    for (const Run& run : batch.runs) {
      const size_t end = run.first_slot + run.tokens.size();
      for (size_t page = run.first_slot / kPageTokens; page < pages_for(end); ++page) {
        EXPECT_TRUE(written.insert(run.page_table[page]).second) << "two runs write to one page";
      }
      EXPECT_LE(end, limits_.context);
      evaluate(run);
      rows += run.tokens.size();
    }
    EXPECT_GT(rows, 0) << "a step must make headway";
    EXPECT_LE(rows, limits_.rows);
    EXPECT_LE(logits_.size(), limits_.outputs * kFakeVocabulary);
    token_count += rows;
  }

  Logits wait() override { return {logits_.data(), kFakeVocabulary, kFakeVocabulary}; }

  void discard(PageId page) override {
    pages_.at(index_of(page)) = {};
    ++discard_count;
  }

  size_t token_count = 0;
  size_t discard_count = 0;
  std::vector<FakeSlot> last_seen;  // by the last token evaluated, itself included

 private:
  void evaluate(const Run& run) {
    const auto at = [&](size_t slot) -> FakeSlot& {
      return pages_.at(index_of(run.page_table[slot / kPageTokens]))[slot % kPageTokens];
    };
    const size_t end = run.first_slot + run.tokens.size();
    uint64_t hash = 1;
    bool broken = false;
    last_seen.clear();
    for (size_t slot = 0; slot < end; ++slot) {
      if (slot >= run.first_slot) {
        const TokenId token = run.tokens[slot - run.first_slot];
        at(slot) = {token, slot + run.position_offset, mix(mix(hash, index_of(token)), slot + run.position_offset)};
      }
      last_seen.push_back(at(slot));
      hash = mix(hash, at(slot).hash);
      broken = broken || at(slot).token == kNanToken;
      for (size_t token = 0; slot + run.output_count >= end && token < kFakeVocabulary; ++token) {
        logits_.push_back(broken                         ? NAN
                          : token == index_of(kNanToken) ? -100
                                                         : static_cast<float>(mix(hash, token) % 4096) / 1024);
      }
    }
  }

  BackendLimits limits_;
  std::vector<std::array<FakeSlot, kPageTokens>> pages_;
  std::vector<float> logits_;
};

struct FakeEngine {
  explicit FakeEngine(const SchedulerOptions& options, const SpeculationOptions& speculation = {},
                      std::optional<DraftModel> draft_model = {})
      : backend(new FakeBackend(options.limits)),
        engine(std::unique_ptr<Backend>(backend),
               // Steps are as large as the limits allow, whatever the clock says.
               {.scheduling = options,
                .speculation = speculation,
                .vocabulary_size = kFakeVocabulary,
                .page_bytes = size_t{1} << 26,
                .seconds_beside_replies = 1e9,
                .seconds_alone = 1e9,
                .free_memory = [this] { return free_memory; }},
               std::move(draft_model)) {
    set_log_level(LogLevel::warning);
  }

  std::vector<Outcome> finish() {
    std::vector<Outcome> outcomes;
    while (!engine.is_idle()) std::ranges::copy(engine.step(), std::back_inserter(outcomes));
    return outcomes;
  }

  uint64_t free_memory = UINT64_MAX;
  FakeBackend* backend;
  Engine engine;
};

}  // namespace samovar::test
