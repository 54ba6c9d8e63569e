// What one tenant can and cannot do to another. Waits are counted in steps.
#include <gtest/gtest.h>

#include "engine/random_traffic.h"

namespace samovar::test {
namespace {

constexpr CacheOwner kAnn{TenantId{0}};
constexpr CacheOwner kBob{TenantId{1}};
constexpr size_t kTooManySteps = 2000;

Request request_of(CacheOwner owner, size_t prompt_tokens, size_t max_tokens, unsigned seed = 1) {
  return {.prompt = text(prompt_tokens, seed), .max_tokens = max_tokens, .sampling = {.seed = seed}, .owner = owner};
}

void run_steps(FakeEngine& fake, size_t count) {
  for (size_t step = 0; step < count; ++step) fake.engine.step();
}

size_t steps_to_serve(FakeEngine& fake, Request request) {
  const RequestId id = fake.engine.submit(std::move(request));
  size_t steps = 1;
  while (std::ranges::count(fake.engine.step(), id, &Outcome::request) == 0 && steps < kTooManySteps) ++steps;
  return steps;
}

void expect_solo_run(const Transcript& transcript, const Request& request, const SchedulerOptions& options) {
  Transcript alone;
  FakeEngine(options).engine.run(alone.listen(request));
  EXPECT_EQ(transcript.tokens, alone.tokens);
  EXPECT_EQ(transcript.logits, alone.logits);
}

TEST(Fairness, ATenantThatHoldsAllPlacesGivesOneUpAtOnceAndLosesNoWork) {
  const SchedulerOptions options = room(500, 100);
  FakeEngine fake(options);
  std::array<Transcript, 6> replies;
  for (unsigned i = 0; i < replies.size(); ++i) fake.engine.submit(replies[i].listen(request_of(kAnn, 70, 100, i)));
  run_steps(fake, 20);
  EXPECT_EQ(steps_to_serve(fake, request_of(kBob, 10, 5)), 5);
  fake.finish();
  EXPECT_LE(fake.backend->token_count, replies.size() * (70 + 99) + 10 + 4);
  for (unsigned i = 0; i < replies.size(); ++i) expect_solo_run(replies[i], request_of(kAnn, 70, 100, i), options);
}

TEST(Fairness, BusyTenantsShareThePlacesEvenly) {
  FakeEngine fake(room(500, 100, 6));
  std::array<Transcript, 3> tenants;
  for (size_t tenant = 0; tenant < tenants.size(); ++tenant) {
    for (unsigned i = 0; i < 8; ++i)
      fake.engine.submit(tenants[tenant].listen(request_of({id_at<TenantId>(tenant)}, 5, 400, i)));
    run_steps(fake, 10);
  }
  tenants = {};
  run_steps(fake, 50);
  for (const Transcript& tenant : tenants) EXPECT_EQ(tenant.tokens.size(), 2 * 50);
}

TEST(Fairness, TenantsTakeTurnsAtASinglePlace) {
  FakeEngine fake(room(3000, 100, 1));
  for (unsigned i = 0; i < 5; ++i) fake.engine.submit(request_of(kAnn, 10, 2900, i));
  run_steps(fake, 1);
  EXPECT_LT(steps_to_serve(fake, request_of(kBob, 10, 5)), 140);
  EXPECT_LT(steps_to_serve(fake, request_of(kBob, 10, 200)), 2 * 140 + 200);
}

TEST(Fairness, ALongPrefillAtASinglePlaceIsPreemptedAndNotRecomputed) {
  FakeEngine fake(room(6000, 100, 1));
  fake.engine.submit(request_of(kAnn, 5000, 0));
  run_steps(fake, 1);
  EXPECT_LT(steps_to_serve(fake, request_of(kBob, 10, 1)), 20);
  fake.finish();
  EXPECT_EQ(fake.backend->token_count, 5010);
}

TEST(Fairness, ATenantThatHoldsAllPagesGivesSomeUp) {
  FakeEngine many(room(1000, 16, 8));
  for (unsigned i = 0; i < 4; ++i) many.engine.submit(request_of(kAnn, 200, 700, i));
  run_steps(many, 20);
  EXPECT_EQ(steps_to_serve(many, request_of(kBob, 300, 1)), pages_for(300));

  const SchedulerOptions options = room(2000, pages_for(2000));
  FakeEngine one(options);
  Transcript reply;
  one.engine.submit(reply.listen(request_of(kAnn, 1200, 800)));
  run_steps(one, 1);
  EXPECT_LT(steps_to_serve(one, request_of(kBob, 900, 1)), 100);
  one.finish();
  expect_solo_run(reply, request_of(kAnn, 1200, 800), options);
}

TEST(Fairness, ARequestThatWaitsForMoreThanItsTenantsShareHoldsUpNoOtherTenant) {
  FakeEngine fake(room(2000, pages_for(2000)));
  fake.engine.submit(request_of(kAnn, 10, 900));
  fake.engine.submit(request_of(kBob, 10, 900));
  fake.engine.submit(request_of(kAnn, 1990, 1, 2));
  run_steps(fake, 5);
  EXPECT_EQ(steps_to_serve(fake, request_of(kBob, 10, 3, 3)), 3);
}

TEST(Fairness, TwoTextsThatDoNotFitTogetherDoNotEvictEachOtherOften) {
  FakeEngine fake(room(3000, pages_for(3000)));
  for (const CacheOwner owner : {kAnn, kBob}) fake.engine.submit(request_of(owner, 2400, 500));
  fake.finish();
  EXPECT_LT(fake.backend->token_count, 2 * (2 * 2900));
}

Request shifting_request(unsigned seed = 1) {
  Request request = request_of(kAnn, 250, 1200, seed);
  request.shift_keep_tokens = 20;
  return request;
}

TEST(SamplingThrottle, RequestsThatExceedTheAllowanceResumeOneAfterAnother) {
  SamplingThrottle throttle;
  throttle.begin_step(1, false);
  EXPECT_TRUE(throttle.may_resume(throttle.charge(kAnn.tenant, 100)));
  throttle.begin_step(1, true);
  EXPECT_TRUE(throttle.may_resume(throttle.charge(kBob.tenant, 0.5)));
  const std::array due{throttle.charge(kAnn.tenant, 3), throttle.charge(kAnn.tenant, 3)};
  for (int step = 1; step <= 6; ++step) {
    throttle.begin_step(1, true);
    EXPECT_TRUE(throttle.may_resume(throttle.charge(kBob.tenant, 0.5)));
    EXPECT_EQ(throttle.may_resume(due[0]), step >= 2);
    EXPECT_EQ(throttle.may_resume(due[1]), step >= 5);
  }
}

TEST(Fairness, SlowSamplingSitsOutStepsBesideAnotherTenantAndChangesNoToken) {
  const SchedulerOptions options{{.rows = 64, .outputs = 24, .context = 300, .pages = 50}, 8};
  FakeEngine fake(options, {.prompt_lookup = true, .token_cost = 0.001}, {}, 0);
  fake.backend->may_wait = true;
  std::array<Transcript, 4> slow;
  for (unsigned i = 0; i < slow.size(); ++i) {
    Request request = slow[i].listen(request_of(kAnn, 10, 30, i));
    request.allowed_tokens = [] {
      std::this_thread::sleep_for(std::chrono::milliseconds(3));
      return nullptr;
    };
    fake.engine.submit(std::move(request));
  }
  Transcript reply;
  fake.engine.submit(reply.listen(request_of(kBob, 10, 30)));
  fake.finish();
  EXPECT_GT(fake.engine.step_counts().steps, 31) << "all five would have gone in step";
  expect_solo_run(reply, request_of(kBob, 10, 30), options);
  for (unsigned i = 0; i < slow.size(); ++i) expect_solo_run(slow[i], request_of(kAnn, 10, 30, i), options);
}

TEST(Fairness, APromptThatIsSlowToScoreSitsOutStepsBesideAnotherTenant) {
  FakeEngine fake(room(300, 50), {}, {}, 0);
  fake.backend->may_wait = true;
  Request scored = request_of(kAnn, 40, 0);
  size_t rows = 0;
  scored.logits_from = 0;
  scored.on_logits = [&](size_t /*slot*/, std::span<const float> /*logits*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    ++rows;
  };
  fake.engine.submit(request_of(kBob, 10, 20));
  fake.engine.submit(std::move(scored));
  const std::vector<Outcome> outcomes = fake.finish();
  EXPECT_EQ(outcomes.front().generated_tokens, 20) << "at three rows a step, the prompt would have ended first";
  EXPECT_EQ(rows, 40);
}

TEST(ContextShift, ARequestThatLosesItsPagesGoesOnAsIfItHadNot) {
  for (const size_t context : {300, 320}) {
    const SchedulerOptions options = room(context, pages_for(context));
    FakeEngine fake(options);
    Transcript reply;
    fake.engine.submit(reply.listen(shifting_request()));
    for (unsigned i = 0; i < 3; ++i) {
      run_steps(fake, 300);
      EXPECT_LT(steps_to_serve(fake, request_of(kBob, 200, 1, i)), 300);
    }
    fake.finish();
    EXPECT_GE(fake.engine.load().preemptions, 2);
    expect_solo_run(reply, shifting_request(), options);
  }
}

TEST(ContextShift, ARequestThatLosesOnlyItsPlaceComputesNothingAgain) {
  const SchedulerOptions options = room(300, 20, 1);
  FakeEngine alone(options);
  alone.engine.run(shifting_request());
  FakeEngine fake(options);
  fake.engine.submit(shifting_request());
  run_steps(fake, 500);
  EXPECT_EQ(steps_to_serve(fake, request_of(kBob, 10, 1)), 1);
  fake.finish();
  EXPECT_EQ(fake.backend->token_count, alone.backend->token_count + 10);
}

TEST(ContextShift, ChoicesThatSharePagesInATightPoolEqualTheirSoloRuns) {
  const SchedulerOptions options = room(300, 7);
  FakeEngine fake(options);
  std::array<Transcript, 3> replies;
  const auto choice_request = [](size_t i) {
    Request request = shifting_request();
    request.sampling.seed = i;
    request.max_tokens = 400;
    return request;
  };
  for (size_t i = 0; i < replies.size(); ++i) fake.engine.submit(replies[i].listen(choice_request(i)));
  fake.finish();
  for (size_t i = 0; i < replies.size(); ++i) expect_solo_run(replies[i], choice_request(i), options);
}

TEST(Choices, NeighbouringSeedsShareNoneAndTheFirstIsTheSeedsOwn) {
  std::set<Tokens> texts;
  for (unsigned seed = 0; seed < 8; ++seed) {
    FakeEngine fake(room(100, 20));
    Request request = request_of(kAnn, 5, 40);
    request.sampling.seed = seed;
    std::array<Transcript, 8> replies;
    for (request.choice = 0; request.choice < replies.size(); ++request.choice)
      fake.engine.submit(replies[request.choice].listen(request));
    fake.finish();
    for (const Transcript& reply : replies) texts.insert(reply.tokens);
    request.choice = 0;
    expect_solo_run(replies.front(), request, room(100, 20));
  }
  EXPECT_EQ(texts.size(), 64);
}

TEST(Choices, APromptThatTheFirstScoresIsComputedOnce) {
  for (const CacheShape& shape : {CacheShape(), kWindowShape, kRecurrentShape}) {
    FakeEngine fake(with_shape(room(500, 100), shape));
    for (size_t choice = 0; choice < 6; ++choice) {
      Request request = request_of(kAnn, 300, 1);
      request.choice = choice;
      if (choice == 0) request.logits_from = 0;
      fake.engine.submit(request);
    }
    EXPECT_EQ(fake.finish().front().request, RequestId{0});
    EXPECT_EQ(fake.backend->token_count, 300 + 5) << "each other choice computes the last token";
  }
}

TEST(Masks, OneThatIsLateHoldsUpNoOtherRequestAndChangesNoToken) {
  const SchedulerOptions options{{.rows = 64, .outputs = 24, .context = 300, .pages = 50}, 8};
  FakeEngine fake(options, {.prompt_lookup = true, .token_cost = 0.001});
  fake.backend->may_wait = true;
  const auto gate = std::make_shared<Gate>();
  std::array<Transcript, 4> slow;
  for (unsigned i = 0; i < slow.size(); ++i) {
    Request request = request_of(kAnn, 20, 100, i);
    request.prepare_mask = [gate] {
      gate->wait();
      return true;
    };
    fake.engine.submit(slow[i].listen(request));
  }
  Request quick = request_of(kBob, 20, 100);
  quick.prepare_mask = [engine_thread = std::this_thread::get_id()] {
    return std::this_thread::get_id() != engine_thread;
  };
  Transcript reply;
  fake.engine.submit(reply.listen(quick));
  while (fake.engine.step().empty()) continue;
  for (const Transcript& held : slow) EXPECT_EQ(held.tokens.size(), 1);
  gate->open();
  fake.finish();
  expect_solo_run(reply, request_of(kBob, 20, 100), options);
  for (unsigned i = 0; i < slow.size(); ++i) expect_solo_run(slow[i], request_of(kAnn, 20, 100, i), options);
}

TEST(Masks, OneThatNeverComesDoesNotKeepTheOnlyPlace) {
  Scheduler scheduler(room(100, 10, 1));
  scheduler.add(RequestId{0}, {.tokens = text(1, 1), .owner = kAnn});
  scheduler.add(RequestId{1}, {.tokens = text(1, 1), .owner = kBob});
  scheduler.admit();
  size_t steps = 0;
  for (; scheduler.make_room().empty() && steps < kTooManySteps; ++steps) {
    scheduler.schedule(24);
    scheduler.commit();
    scheduler.hold(RequestId{0});
  }
  EXPECT_EQ(scheduler.admit(), std::vector{RequestId{1}});
}

TEST(Masks, TheResultAfterTheLastTokenDecidesTheEnding) {
  const auto outcome_with = [](std::function<bool()> prepare_mask) {
    FakeEngine fake(room(100, 4));
    fake.backend->may_wait = true;
    Request request = request_of(kAnn, 5, 1);
    request.prepare_mask = std::move(prepare_mask);
    fake.engine.submit(request);
    return fake.finish().front();
  };
  EXPECT_EQ(outcome_with([] { return true; }).ending, Ending::max_tokens);
  EXPECT_EQ(outcome_with([] { return false; }).ending, Ending::stopped);
  EXPECT_EQ(outcome_with([]() -> bool { fail("Too ambiguous."); }).error, "Too ambiguous.");
  EXPECT_TRUE(outcome_with([]() -> bool { throw std::bad_alloc(); }).lacked_memory);
}

TEST(LackOfMemory, InACallbackEndsThatRequestAlone) {
  const SchedulerOptions options = room(300, 20);
  FakeEngine fake(options);
  std::array requests{request_of(kAnn, 100, 9), request_of(kAnn, 100, 9), request_of(kAnn, 100, 9)};
  requests[0].on_prompt_progress = [](PromptProgress) { throw std::bad_alloc(); };
  requests[1].on_logits = [](size_t, std::span<const float>) { throw std::bad_alloc(); };
  requests[2].on_token = [](TokenId) -> bool { throw std::bad_alloc(); };
  for (const Request& request : requests) fake.engine.submit(request);
  Transcript reply;
  fake.engine.submit(reply.listen(request_of(kAnn, 100, 30)));
  EXPECT_EQ(std::ranges::count(fake.finish(), true, &Outcome::lacked_memory), 3);
  expect_solo_run(reply, request_of(kAnn, 100, 30), options);
}

TEST(LackOfMemory, InTheMiddleOfAStepEndsAllRequestsAndIsReported) {
  FakeEngine fake(room(300, 20));
  for (const CacheOwner owner : {kAnn, kBob}) fake.engine.submit(request_of(owner, 100, 30));
  run_steps(fake, 5);
  fake.backend->lacks_memory = true;
  EXPECT_EQ(std::ranges::count(fake.finish(), true, &Outcome::lacked_memory), 2);
  EXPECT_TRUE(fake.engine.load().has_broken_down);
  fake.engine.cancel(fake.engine.submit(request_of(kAnn, 100, 30)));
  EXPECT_TRUE(fake.finish().front().lacked_memory);
}

}  // namespace
}  // namespace samovar::test
