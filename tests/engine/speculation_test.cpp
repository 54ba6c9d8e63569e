#include <gtest/gtest.h>

#include "backends/check/random_plan.h"
#include "engine/drafts/draft_model.h"
#include "engine/drafts/prompt_lookup.h"
#include "engine/fake_backend.h"

namespace samovar::test {
namespace {

using Text = std::vector<TokenId>;

constexpr SchedulerOptions kRoomForDrafts{{.rows = 64, .outputs = 17, .context = 600, .pages = 20}};

DraftInput input_for(const Text& text, double min_acceptance) {
  return {.tokens = text, .max_tokens = 16, .min_acceptance = min_acceptance, .is_alone = true};
}

// Returns how many steps it takes to generate `reply` after `text`, and how many draft tokens they evaluate.
std::pair<size_t, size_t> steps_and_draft_tokens(Text text, const Text& reply) {
  PromptLookup lookup;
  const auto session = lookup.start_session({}, text.size());
  size_t steps = 0;
  size_t draft_tokens = 0;
  for (auto next = reply.begin(); next != reply.end(); ++steps) {
    const Text draft = session->draft(input_for(text, 0.4));
    draft_tokens += draft.size();
    const auto right = std::mismatch(draft.begin(), draft.end(), next, reply.end() - 1).second;
    for (const auto end = right + 1; next != end; ++next) {
      text.push_back(*next);
      session->observe(text);
    }
  }
  return {steps, draft_tokens};
}

TEST(PromptLookup, FollowsAnEditedCopyInFewSteps) {
  const Text original = random_tokens(1000, 200, 1);
  Text edited = original;
  for (size_t place = 900; place > 0; place -= 100) edited.insert(edited.begin() + place, 3, id_at<TokenId>(999));
  const auto [steps, draft_tokens] = steps_and_draft_tokens(original, edited);
  EXPECT_LT(steps, edited.size() / 6);
  EXPECT_LT(draft_tokens, edited.size() * 11 / 10);
}

TEST(PromptLookup, LearnsThatMatchesMeanNothing) {
  for (const size_t vocabulary : {5, 30, 1000}) {
    EXPECT_LT(steps_and_draft_tokens(random_tokens(3000, vocabulary, 1), random_tokens(2000, vocabulary, 2)).second,
              40);
  }
}

std::pair<Text, Outcome> reply_of(Engine& engine, size_t length) {
  Text reply;
  const Outcome outcome = engine.run({.prompt = random_tokens(100, kFakeVocabulary - 1, 3),
                                      .max_tokens = length,
                                      .sampling = {.temperature = 0.3F, .seed = 5},
                                      .on_token = [&](TokenId token) {
                                        reply.push_back(token);
                                        return true;
                                      }});
  return {reply, outcome};
}

std::unique_ptr<Drafter> fake_draft_model(const CacheShape& shape = {}) {
  const BackendLimits limits = with_shape(kRoomForDrafts, shape).limits;
  return std::make_unique<DraftModel>(std::make_unique<FakeBackend>(limits, shape), limits, kFakeVocabulary);
}

void expect_same_reply_with_drafts(const CacheShape& shape, const CacheShape& draft_shape) {
  FakeEngine plain(kRoomForDrafts);
  FakeEngine speculating(with_shape(kRoomForDrafts, shape), {.prompt_lookup = true, .token_cost = 0.001},
                         fake_draft_model(draft_shape));
  const auto [reply, outcome] = reply_of(speculating.engine, 400);
  EXPECT_EQ(reply, reply_of(plain.engine, 400).first);
  EXPECT_GT(outcome.accepted_tokens, 20);
  EXPECT_GT(outcome.drafted_tokens, outcome.accepted_tokens);

  Text whole = random_tokens(100, kFakeVocabulary - 1, 3);
  whole.insert(whole.end(), reply.begin(), reply.end());
  EXPECT_EQ(speculating.engine.run({.prompt = whole, .max_tokens = 0}).computed_prompt_tokens, 1);
}

TEST(Speculation, ChangesNoSampledTokenAndCachesTheAcceptedTokens) {
  expect_same_reply_with_drafts({}, {});
  expect_same_reply_with_drafts(kWindowShape, {});
  expect_same_reply_with_drafts(kRecurrentShape, kRecurrentShape);
}

TEST(Speculation, AStepWithAPrefillHasNoDraft) {
  Scheduler scheduler({kRoomForDrafts.limits, 2});
  const auto decoding = id_at<RequestId>(0);
  const Text draft = random_tokens(5, kFakeVocabulary, 1);
  const auto rows_of_reply = [&] {
    scheduler.propose(decoding, draft);
    scheduler.admit();
    const size_t rows = scheduler.schedule(24).runs.front().tokens.size();
    scheduler.commit();
    scheduler.append(decoding, id_at<TokenId>(kFakeVocabulary));
    return rows;
  };
  scheduler.add(decoding, {.tokens = {draft.front()}});
  EXPECT_EQ(rows_of_reply(), 1 + draft.size());
  scheduler.add(id_at<RequestId>(1), {.tokens = random_tokens(100, kFakeVocabulary, 2), .first_output = 99});
  EXPECT_EQ(rows_of_reply(), 1);
}

// Always drafts the same tokens, and counts how the engine uses it.
struct CountingDrafter final : Drafter {
  struct CountingSession final : Session {
    explicit CountingSession(CountingDrafter& parent) : drafter(parent) { ++drafter.live_sessions; }
    ~CountingSession() override { --drafter.live_sessions; }

    std::vector<TokenId> draft(const DraftInput& input) override {
      ++(input.is_alone ? drafter.calls_alone : drafter.calls_in_batch);
      return drafter.tokens;
    }

    CountingDrafter& drafter;
  };

  std::unique_ptr<Session> start_session(CacheOwner /*owner*/, size_t /*prompt_tokens*/) override {
    if (lacks_memory) throw std::bad_alloc();
    return std::make_unique<CountingSession>(*this);
  }

  Text tokens;
  bool lacks_memory = false;
  size_t live_sessions = 0;
  size_t calls_alone = 0;
  size_t calls_in_batch = 0;
};

class TwoDrafters : public testing::Test {
 protected:
  Engine make_engine() {
    Drafters drafters;
    drafters.emplace_back(first_);
    drafters.emplace_back(second_);
    return {std::unique_ptr<Backend>(backend_),
            {.scheduling = {kRoomForDrafts.limits, 2}, .vocabulary_size = kFakeVocabulary},
            std::move(drafters)};
  }

  RequestId submit() { return engine_.submit({.prompt = random_tokens(5, kFakeVocabulary - 1, 1)}); }

  // The engine owns these three.
  CountingDrafter* first_ = new CountingDrafter;
  CountingDrafter* second_ = new CountingDrafter;
  FakeBackend* backend_ = new FakeBackend(kRoomForDrafts.limits);
  Engine engine_ = make_engine();
};

TEST_F(TwoDrafters, TheSecondIsAskedOnlyIfTheFirstHasNoDraft) {
  submit();
  engine_.step();
  engine_.step();
  EXPECT_EQ(second_->calls_alone, 1);
  submit();
  engine_.step();
  EXPECT_EQ(second_->calls_in_batch, 1);
  first_->tokens = {TokenId{0}};
  engine_.step();
  EXPECT_EQ(first_->calls_in_batch, 3);
  EXPECT_EQ(second_->calls_in_batch, 1);
}

TEST_F(TwoDrafters, SessionsEndWithTheirRequestHoweverItEnds) {
  second_->lacks_memory = true;
  EXPECT_THROW(submit(), std::bad_alloc);
  EXPECT_TRUE(engine_.is_idle() && engine_.scheduler().is_idle());
  EXPECT_EQ(first_->live_sessions, 0);

  second_->lacks_memory = false;
  submit();
  engine_.cancel(submit());
  EXPECT_EQ(first_->live_sessions, 1);

  backend_->lacks_memory = true;
  engine_.step();
  EXPECT_EQ(first_->live_sessions + second_->live_sessions, 0);
}

TEST(DraftModel, DraftsOnlyForARequestThatIsAlone) {
  const auto model = fake_draft_model();
  const Text text = random_tokens(10, kFakeVocabulary - 1, 1);
  const auto session = model->start_session({}, text.size());
  model->record_step({60, 0, 0});
  DraftInput input = input_for(text, 0.01);
  session->draft(input);  // prefills
  EXPECT_FALSE(session->draft(input).empty());
  input.is_alone = false;
  EXPECT_TRUE(session->draft(input).empty());
}

TEST(DraftModel, PrefillsAnotherConversationOnlyOnceTheLastPrefillIsRecovered) {
  const auto model = fake_draft_model();
  const auto drafts_for = [&](unsigned seed, double step_seconds) {
    const Text text = random_tokens(200, kFakeVocabulary - 1, seed);
    const auto session = model->start_session({}, text.size());
    for (int step = 0; step < 10; ++step) {
      model->record_step({step_seconds, 0, 0});
      if (!session->draft(input_for(text, 0.01)).empty()) return true;
    }
    return false;
  };
  EXPECT_TRUE(drafts_for(1, 1e-12));
  EXPECT_FALSE(drafts_for(2, 1e-12));
  EXPECT_TRUE(drafts_for(2, 1e6));
}

// A step takes a minute here, so that the time spent drafting is negligible. Each draft token adds half a minute.
TEST(DraftModel, DraftsOnlyWhileThatSavesTime) {
  for (const bool is_right : {true, false}) {
    const auto model = fake_draft_model();
    const Text text = random_tokens(100, kFakeVocabulary - 1, 4);
    const auto session = model->start_session({}, text.size());
    double steps = 0;
    double tokens = 0;
    for (int i = 0; i < 1000; ++i) {
      const size_t drafted = session->draft(input_for(text, 0.01)).size();
      const double cost = 1 + 0.5 * static_cast<double>(drafted);
      model->record_step({60 * cost, drafted, is_right ? drafted : 0});
      steps += cost;
      tokens += is_right ? 1 + static_cast<double>(drafted) : 1;
    }
    EXPECT_LT(steps / tokens, is_right ? 0.6 : 1.015);
  }
}

}  // namespace
}  // namespace samovar::test
