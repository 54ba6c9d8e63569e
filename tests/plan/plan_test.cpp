// What is derived from a plan without knowing its ops by name: the fingerprint, an op's references, and liveness.
#include <gmock/gmock.h>

#include <set>

#include "backends/check/random_plan.h"
#include "base/sha256.h"
#include "plan/fingerprint.h"
#include "plan/liveness.h"
#include "plan/op_members.h"

namespace samovar::test {
namespace {

using testing::ElementsAre;
using Rule = ops::Recur::Rule;

PlanShape with_every_op() {
  return {.expert_count = 4, .has_extras = true, .recurrence = ops::Recur{Rule::mamba, 4, 2, 8, 16}};
}

std::string hash_of(const Plan& plan) {
  const auto [structure, cache_types, cache_scales, ropes] = fingerprint_of(plan, 100);
  return sha256_of(structure + '/' + cache_types + '/' + cache_scales).substr(0, 16);
}

// RandomPlan's calls with several arguments add weights in an order that depends on the compiler, so this plan is
// spelled out. It has every op, and need not be able to run.
Plan spelled_out_plan(const Tensor& tensor) {
  const auto id = id_at<WeightId>;
  const ops::Linear gated{{id(0), id(1)}, Activation::clamped_swiglu, Projection{id(2)}, 7};
  const std::vector<decltype(Op::kind)> kinds{ops::Embed{id(0), ops::Embed::By::position},
                                              ops::Norm{ops::Norm::Kind::layer, 8, 0.25F, id(1), id(2), 3},
                                              gated,
                                              ops::Moe{{{gated, {id(3)}}}, {1, true, false, id(4), 2.5F}},
                                              ops::Add{},
                                              ops::Scale{0.5F},
                                              ops::Gate{Activation::sigmoid},
                                              ops::Slice{1, 2, 4},
                                              ops::Join{3},
                                              ops::Rope{RopeId{}, 16},
                                              ops::KvWrite{KvCacheId{}},
                                              ops::Attention{KvCacheId{}, 4, 0.125F, id(5), false},
                                              ops::Convolve{id(6), id(7)},
                                              ops::Recur{Rule::mamba, 4, 2, 8, 16, id(8), id(9), id(10)}};
  Plan plan;
  for (const auto& kind : kinds) plan.ops.push_back({kind, {id_at<ValueId>(plan.ops.size() / 2)}, 32});
  plan.weights = {{.tensor = &tensor, .rows = 3, .columns = 32, .type = BlockType::q8_0},
                  {.tensor = &tensor,
                   .first_row = 5,
                   .row_order = {2, 3, 4, 5},
                   .transposed_from = 6,
                   .mxfp4_exponents = &tensor,
                   .scales = TileScales{nullptr, 7, 8, 0.5F},
                   .change = ValueTransform::plus_one}};
  plan.kv_caches = {{2, {16, CacheType::f8_e4m3, 2}, {8, CacheType::q4_0}, 20, false, 1}};
  return plan;
}

// The disk cache finds its entries by the fingerprint. If this fails, users lose what they have stored.
TEST(Fingerprint, IsTheRecordedOne) {
  const Tensor tensor{.name = "blk.0.attn_q.weight"};
  Plan plan = spelled_out_plan(tensor);
  EXPECT_EQ(hash_of(plan), "e4ab70f832b0d789");

  // What only a rank's piece has.
  plan.ops.push_back({ops::Embed{WeightId{}, ops::Embed::By::token, 64}});
  plan.ops.push_back({ops::Exchange{ops::Exchange::Kind::send, Rows::all, 2}});
  plan.weights.push_back(plan.weights.front().some_columns(32, 32));
  EXPECT_EQ(hash_of(plan), "9e658c326b252f48");
}

TEST(OpMembers, ReachEveryWeightKvCacheAndRopeTableOfAPlan) {
  RandomPlan model(with_every_op());
  std::set<WeightId> weights;
  std::set<RopeId> ropes;
  std::vector<KvCacheId> read;
  for (const Op& op : model.plan().ops) {
    for_each_member<WeightId>(op, [&](WeightId id) { weights.insert(id); });
    for_each_member<RopeId>(op, [&](RopeId id) { ropes.insert(id); });
    if (const std::optional<KvCacheId> id = kv_cache_read_by(op)) read.push_back(*id);
  }
  EXPECT_EQ(weights.size(), model.plan().weights.size());
  EXPECT_EQ(ropes.size(), model.plan().ropes.size());
  EXPECT_THAT(read, ElementsAre(KvCacheId{0}, KvCacheId{1}));
}

TEST(Liveness, EndsWithTheLastReadOnOneSide) {
  const auto value = id_at<ValueId>;
  const Plan plan{.ops = {{ops::Embed{}, {}, 1},
                          {ops::Add{}, {value(0), value(0)}, 1},
                          {ops::Add{}, {value(1), value(0)}, 1},
                          {ops::Add{}, {value(2), value(2)}, 1}}};
  const Liveness whole(plan, whole_partition(plan));
  EXPECT_THAT(whole.last_read_by(1), ElementsAre());
  EXPECT_THAT(whole.last_read_by(2), ElementsAre(value(1), value(0)));
  EXPECT_THAT(whole.last_read_by(3), ElementsAre(value(2)));

  const Liveness cpu(plan, partition_of(plan, {Side::cpu, Side::cpu, Side::device, Side::cpu}, Side::cpu));
  EXPECT_THAT(cpu.last_read_by(1), ElementsAre(value(0)));
  EXPECT_FALSE(cpu.is_read_after(value(1), 1));
}

}  // namespace
}  // namespace samovar::test
