// Serialization of the messages between ranks.
#include "cluster/wire.h"

#include <gmock/gmock.h>

#include "backends/check/random_plan.h"
#include "cluster/step_commands.h"
#include "plan/fingerprint.h"
#include "runtime/ranks/rank_commands.h"

namespace samovar::test {
namespace {

template <class T>
std::vector<std::byte> encoded(const T& value) {
  cluster::Encoder encode;
  const cluster::Bytes bytes = encode(value);
  return {bytes.begin(), bytes.end()};
}

PlanShape with_every_op() {
  return {.expert_count = 4, .has_extras = true, .recurrence = ops::Recur{ops::Recur::Rule::mamba, 4, 2, 8, 16}};
}

TEST(Wire, CarriesAPieceWhole) {
  RandomPlan model(with_every_op());
  const cluster::Piece sent = cluster::split_by_tensor(model.plan(), {1, 2}).back();
  cluster::Piece received;
  cluster::TensorStubs stubs;
  cluster::Decoder::read(encoded(sent), received, &stubs);
  EXPECT_EQ(fingerprint_of(received.plan, 0).structure, fingerprint_of(sent.plan, 0).structure);
  EXPECT_EQ(received.plan.ropes, sent.plan.ropes);
  EXPECT_EQ(received.outputs, sent.outputs);
}

TEST(Wire, RefusesAMessageOfAnotherLength) {
  const std::vector<TokenId> tokens = random_tokens(5, 100, 1);
  std::vector<std::byte> message = encoded(cluster::StepCommand(cluster::commands::Step{{{.runs = {{tokens}}}}}));
  cluster::StepCommand command;
  cluster::Decoder::read(message, command);
  EXPECT_THAT(std::get<cluster::commands::Step>(command).micro_batches.at(0).runs.at(0).tokens,
              testing::ElementsAreArray(tokens));
  for (size_t size = 0; size < message.size(); ++size)
    EXPECT_THROW(cluster::Decoder::read(cluster::Bytes(message).first(size), command), Error);
  message.emplace_back();
  EXPECT_THROW(cluster::Decoder::read(message, command), Error);
}

// If this fails, raise kProtocolVersion, and record the new sizes with it.
TEST(Wire, HasTheShapeOfItsProtocolVersion) {
  RandomPlan model(with_every_op());
  const cluster::Piece piece = cluster::split_by_tensor(model.plan(), {1, 1}).back();
  const MemoryPlan memory{.offload = {.gpus = {{}}}, .gpus = {{}}};
  const cluster::MicroBatch micro_batch{{{}}, {{}}, {{}}};
  const std::vector sizes{encoded(RankCommand(rank_commands::Load{piece, memory})).size(),
                          encoded(rank_commands::Fit{}).size(), encoded(Footprints{.gpus = {{}}}).size(),
                          encoded(micro_batch).size()};
  EXPECT_EQ(cluster::kProtocolVersion, 8);
  EXPECT_THAT(sizes, testing::ElementsAre(21690, 193, 237, 140));
}

}  // namespace
}  // namespace samovar::test
