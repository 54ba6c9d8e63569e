// Checks what only plans with pictures have: media rows, clamps, positions on three axes, and a tower's one KV cache.
#include "backends/check/cases.h"
#include "backends/check/evaluation.h"
#include "backends/check/random_plan.h"
#include "backends/check/small_plan.h"
#include "backends/reference/reference_backend.h"

namespace samovar::check {
namespace {

constexpr size_t kMediaSlots = 70;

void compare_with_media(Trial& trial, const Plan& plan, const RandomMedia& media, const Batching& batching) {
  const BackendLimits limits = limits_for(kMediaSlots);
  const std::vector<TokenId> tokens = random_tokens(kMediaSlots, kMediaSlots, 1);
  const auto backend = trial.on_device(plan, limits);
  const std::vector<float> whole = evaluate(*backend, tokens, {}, media);
  trial.expect_close(whole, evaluate(*make_reference_backend(plan, limits), tokens, {}, media), kFloatLimit);
  trial.expect_same_bits(kAcrossBatches, evaluate(*backend, tokens, batching, media), whole);
}

// Media rows replace a value and are added to one, both where that value is still needed and where it is not.
void check_media(Trial& trial) {
  constexpr size_t kHead = 150;
  constexpr size_t kWidth = 2 * kHead;
  SmallPlan parts;
  PlanBuilder& builder = parts.builder;
  const Value replaced = builder.replace_with_media(parts.table(kMediaSlots, kWidth).rows);
  const Value added = replaced + builder.read_media(kWidth, kWidth);
  const Value added_again = added + builder.read_media(7, kWidth);
  const Value clamped = builder.clamp(builder.replace_with_media(added_again), {-0.5F, 1});

  RopeTable table;
  for (size_t i = 0; i < kHead / 2; ++i) {
    table.frequencies.push_back(std::pow(0.95, i));
    table.axes.push_back(static_cast<Axis>(i % 3));
  }
  builder.join({builder.rope(added, {builder.add(table), kHead}), added_again, clamped, builder.read_media(3, 5)});
  const RandomMedia media(builder.plan(), {{3, 20, 4}, {23, 6}, {40, 21, 7}});
  compare_with_media(trial, builder.plan(), media, {{1, 2, 30, 1, 9}, 2});
}

void check_tower(Trial& trial) {
  RandomPlan tower({.layer_count = 3, .width = 64, .hidden_width = 64, .patch_width = 64});
  compare_with_media(trial, tower.plan(), RandomMedia(tower.plan(), {{0, kMediaSlots, 10}}), {.neighbours = 2});
}

}  // namespace

Case media_case() { return {"media", "the rows of pictures", check_media}; }

Case tower_case() { return {"tower", "a vision tower", check_tower}; }

}  // namespace samovar::check
