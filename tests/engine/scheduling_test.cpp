// Continuous batching, chunked prefill, the prefix cache and snapshots, on a fake back end.
#include <gtest/gtest.h>

#include <map>

#include "engine/random_traffic.h"
#include "support/sanitizers.h"

namespace samovar::test {
namespace {

TEST(Scheduling, EveryRequestEqualsItsSoloRunAndNoPageLeaks) {
  size_t preemptions = 0;
  for (unsigned seed = 0; seed < unless_sanitized(300U, 40U) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    RandomTraffic traffic(seed);
    traffic.run();
    preemptions += traffic.preemptions();
  }
  EXPECT_GT(preemptions, 100) << "the pools were not tight enough to test anything";
}

size_t computed(FakeEngine& fake, const Tokens& prompt, CacheOwner owner = {}) {
  return fake.engine.run({.prompt = prompt, .max_tokens = 0, .owner = owner}).computed_prompt_tokens;
}

TEST(Scheduling, ReuseIsExactToTheToken) {
  FakeEngine fake(room(500, 40));
  const Tokens first = text(150, 1) + Tokens(50, TokenId{0});
  EXPECT_EQ(computed(fake, first), 200);
  EXPECT_EQ(computed(fake, first), 1) << "the last token gives the logits";
  EXPECT_EQ(computed(fake, first + text(30, 2)), 30);
  EXPECT_EQ(computed(fake, text(150, 1) + Tokens(9, TokenId{1})), 9);
  EXPECT_EQ(fake.engine.scheduler().tree().pool().free_count(), 40 - 5) << "full pages are held once";
  EXPECT_EQ(computed(fake, first, {TenantId{1}}), 200) << "tenants share nothing";
  EXPECT_EQ(computed(fake, first, {.salt = 1}), 200) << "nor do salts";
  EXPECT_EQ(fake.engine.run({.prompt = first, .max_tokens = 0, .reuses_cache = false}).computed_prompt_tokens, 200);
}

TEST(Scheduling, AReplyIsPartOfTheNextPromptsPrefix) {
  FakeEngine fake(room(500, 8));
  Transcript reply;
  fake.engine.run(reply.listen({.prompt = text(100, 1), .max_tokens = 50}));
  EXPECT_EQ(computed(fake, text(100, 1) + reply.tokens + text(10, 2)), 11) << "its last token was never evaluated";
}

TEST(Scheduling, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  for (const size_t pages : {8, 40}) {
    FakeEngine fake(room(500, pages));
    for (size_t i = 0; i < 4; ++i)
      fake.engine.submit({.prompt = text(300, 1) + Tokens(20, id_at<TokenId>(i)), .max_tokens = 0});
    fake.finish();
    EXPECT_EQ(fake.backend->token_count, 300 + 4 * 20) << pages;
  }
}

TEST(Scheduling, TheTextThatHasBeenIdleLongestIsEvictedFromItsEnd) {
  FakeEngine fake(room(200, 7));
  const auto numbered = [](size_t number, size_t size) { return Tokens{id_at<TokenId>(number)} + text(size - 1, 1); };
  computed(fake, numbered(0, 190));
  computed(fake, numbered(1, 190));
  computed(fake, numbered(0, 191));
  computed(fake, numbered(2, 128));
  EXPECT_EQ(computed(fake, numbered(0, 192)), 1);
  EXPECT_EQ(computed(fake, numbered(1, 190)), 190 - 128);
}

TEST(Scheduling, ACancelledPromptKeepsWhatItEvaluated) {
  FakeEngine fake(room(500, 8));
  const RequestId id = fake.engine.submit({.prompt = text(400, 1)});
  fake.engine.step();
  fake.engine.cancel(id);
  EXPECT_EQ(fake.finish().front().ending, Ending::cancelled);
  EXPECT_EQ(fake.backend->token_count, 64);
  EXPECT_EQ(computed(fake, text(400, 1)), 400 - 64);
}

TEST(Scheduling, ANanEndsItsRequestAloneAndIsNotCached) {
  FakeEngine fake(room(500, 16));
  fake.engine.submit({.prompt = text(100, 1) + Tokens{kNanToken} + text(50, 2)});
  fake.engine.submit({.prompt = text(30, 3), .max_tokens = 20});
  const std::vector<Outcome> outcomes = fake.finish();
  EXPECT_EQ(outcomes.at(0).ending, Ending::failed);
  EXPECT_EQ(outcomes.at(1).ending, Ending::max_tokens);
  EXPECT_EQ(fake.engine.scheduler().tree().pool().free_count(), 15);
}

TEST(Scheduling, ChunkedPrefillLetsADecodeAdvanceInEveryStep) {
  FakeEngine fake(room(2000, 64));
  Transcript reply;
  fake.engine.submit(reply.listen({.prompt = text(10, 1)}));
  fake.engine.step();
  fake.engine.submit({.prompt = text(1900, 2)});
  for (int step = 0; step < 20; ++step) fake.engine.step();
  EXPECT_EQ(reply.tokens.size(), 21);
}

TEST(Scheduling, AShortPromptOvertakesALongOneButCannotStarveIt) {
  FakeEngine fake(room(2000, 200));
  const RequestId long_one = fake.engine.submit({.prompt = text(1000, 0), .max_tokens = 0});
  std::vector<RequestId> order;
  for (unsigned step = 1; step < 100; ++step) {
    fake.engine.submit({.prompt = text(100, step), .max_tokens = 0});
    for (const Outcome& outcome : fake.engine.step()) order.push_back(outcome.request);
  }
  EXPECT_NE(order.front(), long_one);
  EXPECT_EQ(std::ranges::count(order, long_one), 1);
}

TEST(Scheduling, TenantsTakeTurns) {
  FakeEngine fake(room(500, 100, 2));
  for (unsigned i = 0; i < 10; ++i) fake.engine.submit({.prompt = text(100, i), .max_tokens = 0});
  const RequestId other = fake.engine.submit({.prompt = text(150, 99), .max_tokens = 0, .owner = {TenantId{1}}});
  const std::vector<Outcome> outcomes = fake.finish();
  EXPECT_LE(std::ranges::find(outcomes, other, &Outcome::request) - outcomes.begin(), 3);
}

TEST(Scheduling, IdlePagesGoBackWhenTheSystemRunsShort) {
  FakeEngine fake(room(500, 20));
  computed(fake, text(448, 1));
  fake.engine.trim_cache_if_memory_is_low();
  EXPECT_EQ(fake.backend->discard_count, 0);
  fake.free_memory = size_t{1} << 27;  // two pages less than the engine leaves free
  fake.engine.trim_cache_if_memory_is_low();
  EXPECT_EQ(fake.backend->discard_count, 2);
  EXPECT_EQ(computed(fake, text(448, 1)), 128);
}

class Snapshots : public testing::TestWithParam<CacheShape> {
 protected:
  // Each message has 90 tokens, of which the first is its number.
  static Request chat(const std::vector<size_t>& messages) {
    Request request{.max_tokens = 0};
    for (const size_t number : messages) {
      request.prompt = request.prompt + Tokens{id_at<TokenId>(number)} + text(89, number);
      request.boundaries.push_back(request.prompt.size());
    }
    return request;
  }

  static FakeEngine engine(size_t pages) { return FakeEngine(with_shape(room(6000, pages), GetParam())); }
};

TEST_P(Snapshots, AnEditedChatIsEvaluatedFromTheEditedMessage) {
  FakeEngine fake = engine(200);
  EXPECT_EQ(fake.engine.run(chat({0, 1, 2, 3})).computed_prompt_tokens, 360);
  EXPECT_EQ(fake.engine.run(chat({0, 1, 2, 3})).computed_prompt_tokens, 1);
  EXPECT_EQ(fake.engine.run(chat({0, 1, 2, 3, 4})).computed_prompt_tokens, 90);
  EXPECT_EQ(fake.engine.run(chat({0, 1, 5, 3})).computed_prompt_tokens, 180);
  EXPECT_EQ(fake.engine.run(chat({0, 6})).computed_prompt_tokens, 90);
}

TEST_P(Snapshots, AreSavedAtBranchPointsAndAlongALongPrompt) {
  FakeEngine fake = engine(400);
  const auto branch_point = [](size_t token) { return text(4500, 1) + Tokens(100, id_at<TokenId>(token)); };
  EXPECT_EQ(computed(fake, branch_point(0)), 4600);
  EXPECT_EQ(computed(fake, branch_point(1)), 4600 - 4096);
  EXPECT_EQ(computed(fake, branch_point(2)), 100);
}

TEST_P(Snapshots, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  FakeEngine fake = engine(200);
  for (size_t i = 0; i < 4; ++i)
    fake.engine.submit({.prompt = text(300, 1) + Tokens(20, id_at<TokenId>(i)), .max_tokens = 0});
  fake.finish();
  EXPECT_EQ(fake.backend->token_count, 300 + 4 * 20);
}

TEST_P(Snapshots, ALongChatInATightPoolKeepsItsNewest) {
  FakeEngine fake = engine(pages_for(6000) + 2 * GetParam().resume_state_cost(6000));
  std::vector<size_t> messages;
  while (messages.size() < 66) {
    messages.push_back(messages.size() % 7);
    ASSERT_EQ(fake.engine.run(chat(messages)).computed_prompt_tokens, 90) << messages.size();
  }
}

INSTANTIATE_TEST_SUITE_P(Scheduling, Snapshots, testing::Values(kWindowShape, kRecurrentShape),
                         [](const auto& shape) { return shape.param.has_states() ? "Recurrent" : "Window"; });

TEST(Scheduling, AnEncodersInputsAreEvaluatedWholeAndNeverKept) {
  constexpr size_t kContext = 200;
  const SchedulerOptions options{
      .limits = {.rows = kContext + 4, .outputs = kContext + 4, .context = kContext, .pages = 6},
      .parallel = 4,
      .is_causal = false};
  Scheduler scheduler(options);
  const std::array<size_t, 8> sizes{kContext, 1, 70, 70, 5, kContext, 1, 130};
  for (size_t i = 0; i < sizes.size(); ++i)
    scheduler.add(id_at<RequestId>(i), {.tokens = text(sizes[i], 1), .second_segment = sizes[i] / 2});
  size_t runs = 0;
  while (!scheduler.is_idle()) {
    scheduler.admit();
    const Scheduler::Step& step = scheduler.schedule(80);
    ASSERT_FALSE(step.runs.empty());
    EXPECT_LE(step.token_count, options.limits.rows);
    size_t row = 0;
    for (const samovar::Run& run : step.runs) {
      const size_t size = sizes[index_of(step.outputs[row].request)];
      EXPECT_EQ(std::tuple(run.first_slot, run.tokens.size(), run.output_count, run.second_segment),
                std::tuple(size_t{0}, size, size, size / 2));
      row += run.output_count;
    }
    runs += step.runs.size();
    scheduler.commit();
    for (const Scheduler::Output& output : step.outputs) {
      if (output.is_last) scheduler.remove(output.request, Scheduler::Cache::keep);
    }
  }
  EXPECT_EQ(runs, sizes.size());
  EXPECT_EQ(scheduler.tree().pool().free_count(), options.limits.pages);
}

TEST(Scheduling, ManyShortMessagesDoNotEvictTheSnapshotsOfALongText) {
  constexpr CacheShape kLargeStates{{.full = 1, .state = 100}};
  FakeEngine fake(with_shape(room(4000, 563, 4, 256), kLargeStates));
  const Request long_text{.prompt = text(3012, 1), .max_tokens = 0, .boundaries = {3000}};
  Request chatter{.prompt = Tokens{TokenId{0}} + text(236, 2), .max_tokens = 0};
  for (size_t end = 15; end <= 225; end += 15) chatter.boundaries.push_back(end);
  fake.engine.run(long_text);
  fake.engine.run(chatter);
  EXPECT_LE(fake.engine.run(chatter).computed_prompt_tokens, 12);
  EXPECT_LE(fake.engine.run(long_text).computed_prompt_tokens, 12);
}

TEST(Scheduling, APromptAndItsReplyTogetherStayWithinTheContext) {
  for (const size_t size : {1, 127, 198, 199, 200}) {
    FakeEngine fake(room(200, 4));
    const Outcome outcome = fake.engine.run({.prompt = text(size, 1)});
    EXPECT_EQ(outcome.ending, Ending::context_full);
    EXPECT_EQ(outcome.generated_tokens, 200 - size);
  }
}

// Whether a shift keeps pages or recomputes, a token then sees the kept start and the latest tokens, at consecutive
// positions.
TEST(Scheduling, AContextShiftKeepsTheStartAndTheEnd) {
  for (const size_t context : {50, 300, 320}) {
    for (const bool relative_positions : {true, false}) {
      SCOPED_TRACE(testing::Message() << context << " " << relative_positions);
      SchedulerOptions options = room(context, pages_for(context), 1);
      options.relative_positions = relative_positions;
      FakeEngine fake(options);
      Transcript reply;
      const Tokens prompt = text(30, 1);
      EXPECT_EQ(fake.engine.run(reply.listen({.prompt = prompt, .max_tokens = 1000, .shift_keep_tokens = 20})).ending,
                Ending::max_tokens);

      const Tokens all = prompt + reply.tokens;
      const std::vector<FakeSlot> seen = fake.backend->last_seen;
      const bool by_pages = relative_positions && context > 2 * kPageTokens;
      for (size_t i = 0; i < seen.size(); ++i) {
        ASSERT_EQ(seen[i].token, all[i < (by_pages ? kPageTokens : 20) ? i : all.size() - 1 - seen.size() + i]) << i;
        ASSERT_EQ(seen[i].position, by_pages ? all.size() - 1 - seen.size() + i : i);
      }
      if (!by_pages) continue;
      EXPECT_LT(fake.backend->token_count, 1500) << "only the kept page is evaluated again";
      EXPECT_EQ(fake.engine.scheduler().tree().pool().free_count(), options.limits.pages) << "nothing shifted is kept";
    }
  }
}

}  // namespace
}  // namespace samovar::test
