#include <gtest/gtest.h>

#include "engine/fake_backend.h"
#include "support/random_plan.h"

namespace samovar::test {
namespace {

using Text = std::vector<TokenId>;

constexpr DraftLimits kUsualLimits{16, 0.4};
constexpr SchedulerOptions kRoomForDrafts{{.rows = 64, .outputs = 17, .context = 600, .pages = 20}};

// How many steps `reply` takes after `text`, and how many guesses they evaluate.
std::pair<size_t, size_t> steps_and_guesses(Text text, const Text& reply) {
  PromptLookup lookup;
  size_t steps = 0;
  size_t guesses = 0;
  for (auto next = reply.begin(); next != reply.end(); ++steps) {
    const Text draft = lookup.draft(text, kUsualLimits);
    guesses += draft.size();
    const auto right = std::mismatch(draft.begin(), draft.end(), next, reply.end() - 1).second;
    for (const auto end = right + 1; next != end; ++next) text.push_back(*next), lookup.follow(text);
  }
  return {steps, guesses};
}

TEST(PromptLookup, FollowsAnEditedCopyInFewSteps) {
  const Text original = random_tokens(1000, 200, 1);
  Text edited = original;
  for (size_t place = 900; place > 0; place -= 100) edited.insert(edited.begin() + place, 3, id_at<TokenId>(999));
  const auto [steps, guesses] = steps_and_guesses(original, edited);
  EXPECT_LT(steps, edited.size() / 6);
  EXPECT_LT(guesses, edited.size() * 11 / 10);
}

TEST(PromptLookup, LearnsThatMatchesMeanNothing) {
  for (const size_t vocabulary : {5, 30, 1000}) {
    EXPECT_LT(steps_and_guesses(random_tokens(3000, vocabulary, 1), random_tokens(2000, vocabulary, 2)).second, 40);
  }
}

std::pair<Text, Outcome> reply_of(Engine& engine, size_t length) {
  Text reply;
  const Outcome outcome = engine.run({.prompt = random_tokens(100, kFakeVocabulary - 1, 3),
                                      .max_tokens = length,
                                      .sampling = {.temperature = 0.3F, .seed = 5},
                                      .on_token = [&](TokenId token) { return reply.push_back(token), true; }});
  return {reply, outcome};
}

DraftModel fake_draft_model(const CacheShape& shape = {}) {
  const BackendLimits limits = with_shape(kRoomForDrafts, shape).limits;
  return {std::make_unique<FakeBackend>(limits, shape), limits, kFakeVocabulary};
}

void expect_same_reply_with_drafts(const CacheShape& shape, const CacheShape& draft_shape) {
  FakeEngine plain(kRoomForDrafts);
  FakeEngine guessing(with_shape(kRoomForDrafts, shape), {.looks_up = true, .token_cost = 0.001},
                      fake_draft_model(draft_shape));
  const auto [reply, outcome] = reply_of(guessing.engine, 400);
  EXPECT_EQ(reply, reply_of(plain.engine, 400).first);
  EXPECT_GT(outcome.accepted_tokens, 20);
  EXPECT_GT(outcome.drafted_tokens, outcome.accepted_tokens);

  Text whole = random_tokens(100, kFakeVocabulary - 1, 3);
  whole.insert(whole.end(), reply.begin(), reply.end());
  EXPECT_EQ(guessing.engine.run({.prompt = whole, .max_tokens = 0}).computed_prompt_tokens, 1);
}

TEST(Speculation, ChangesNoSampledTokenAndCachesWhatWasRight) {
  expect_same_reply_with_drafts({}, {});
  expect_same_reply_with_drafts(kWindowShape, {});
  expect_same_reply_with_drafts(kRecurrentShape, kRecurrentShape);
}

TEST(Speculation, AStepWithAPromptHasNoDraft) {
  Scheduler scheduler({kRoomForDrafts.limits, 2});
  const auto replying = id_at<RequestId>(0);
  const Text draft = random_tokens(5, kFakeVocabulary, 1);
  const auto rows_of_reply = [&] {
    scheduler.propose(replying, draft);
    scheduler.admit();
    const size_t rows = scheduler.schedule(24).runs.front().tokens.size();
    scheduler.commit();
    scheduler.append(replying, id_at<TokenId>(kFakeVocabulary));
    return rows;
  };
  scheduler.add(replying, {.tokens = {draft.front()}});
  EXPECT_EQ(rows_of_reply(), 1 + draft.size());
  scheduler.add(id_at<RequestId>(1), {.tokens = random_tokens(100, kFakeVocabulary, 2), .first_output = 99});
  EXPECT_EQ(rows_of_reply(), 1);
}

TEST(DraftModel, ReadsAnotherConversationOnlyOnceTheLastHasPaid) {
  DraftModel model = fake_draft_model();
  const auto drafts_for = [&](unsigned seed, double step_seconds) {
    const Text text = random_tokens(200, kFakeVocabulary - 1, seed);
    for (int step = 0; step < 10; ++step) {
      model.account_for({step_seconds, 0, 0});
      if (!model.draft({}, text, text.size(), {16, 0.01}).empty()) return true;
    }
    return false;
  };
  EXPECT_TRUE(drafts_for(1, 1e-12));
  EXPECT_FALSE(drafts_for(2, 1e-12));
  EXPECT_TRUE(drafts_for(2, 1e6));
}

// Each step takes a minute here, so that the draft's own time does not count, and half as much again for each guess.
TEST(DraftModel, GoesOnOnlyWhileItPays) {
  for (const bool is_right : {true, false}) {
    DraftModel model = fake_draft_model();
    const Text text = random_tokens(100, kFakeVocabulary - 1, 4);
    double steps = 0;
    double tokens = 0;
    for (int i = 0; i < 1000; ++i) {
      const size_t drafted = model.draft({}, text, text.size(), {16, 0.01}).size();
      const double cost = 1 + 0.5 * static_cast<double>(drafted);
      model.account_for({60 * cost, drafted, is_right ? drafted : 0});
      steps += cost;
      tokens += is_right ? 1 + static_cast<double>(drafted) : 1;
    }
    EXPECT_LT(steps / tokens, is_right ? 0.6 : 1.015);
  }
}

}  // namespace
}  // namespace samovar::test
