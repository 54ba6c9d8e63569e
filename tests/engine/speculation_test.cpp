#include <gtest/gtest.h>

#include "engine/drafts/prompt_lookup.h"
#include "engine/random_traffic.h"

namespace samovar::test {
namespace {

using Text = std::vector<TokenId>;

constexpr SchedulerOptions kRoomForDrafts{{.rows = 64, .outputs = 17, .context = 600, .pages = 20}};

Text draft_for(Drafter& drafter, DraftSession& session, const Text& text, double min_acceptance) {
  const Sampler sampler({.temperature = 0}, text);
  DraftRequest request{.session = &session, .tokens = text, .max_tokens = 16, .sampler = &sampler};
  drafter.draft({{&request, 1}, 16, min_acceptance});
  return request.draft;
}

// Returns how many steps it takes to generate `reply` after `text`, and how many draft tokens they evaluate.
std::pair<size_t, size_t> steps_and_draft_tokens(Text text, const Text& reply) {
  PromptLookup lookup;
  const auto session = lookup.start_session({}, text.size());
  size_t steps = 0;
  size_t draft_tokens = 0;
  for (auto next = reply.begin(); next != reply.end(); ++steps) {
    const Text draft = draft_for(lookup, *session, text, 0.4);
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

void expect_same_reply_with_drafts(const CacheShape& shape) {
  FakeEngine plain(kRoomForDrafts);
  FakeEngine speculating(with_shape(kRoomForDrafts, shape), {.prompt_lookup = true},
                         std::make_unique<FakeDraftModel>(FakeDraftModel::Options{
                             .context = 600, .is_recurrent = shape.has_states(), .spoils_every = 7}));
  const auto [reply, outcome] = reply_of(speculating.engine, 400);
  EXPECT_EQ(reply, reply_of(plain.engine, 400).first);
  EXPECT_GT(outcome.accepted_tokens, 20);
  EXPECT_GT(outcome.drafted_tokens, outcome.accepted_tokens);

  Text whole = random_tokens(100, kFakeVocabulary - 1, 3);
  whole.insert(whole.end(), reply.begin(), reply.end());
  EXPECT_EQ(speculating.engine.run({.prompt = whole, .max_tokens = 0}).computed_prompt_tokens, 1);
}

TEST(Speculation, ChangesNoSampledTokenAndCachesTheAcceptedTokens) {
  expect_same_reply_with_drafts({});
  expect_same_reply_with_drafts(kWindowShape);
  expect_same_reply_with_drafts(kRecurrentShape);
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

// A scheduler whose requests have prefilled their prompts, and now decode.
struct Decoding {
  Decoding(const SchedulerOptions& options, const std::vector<size_t>& prompt_sizes) : scheduler(options) {
    for (const size_t size : prompt_sizes) {
      const auto request = id_at<RequestId>(count);
      scheduler.add(request, {.tokens = text(size - 1, ++count), .first_output = size - 2, .saves_snapshots = false});
    }
    scheduler.admit();
    scheduler.schedule(SIZE_MAX);
    scheduler.commit();
    for (size_t i = 0; i < count; ++i) scheduler.append(id_at<RequestId>(i), kDrafted);
  }

  // Offers drafts of these lengths, and returns those that the step has.
  std::vector<size_t> step(std::vector<size_t> lengths) {
    EXPECT_TRUE(scheduler.make_room().empty());
    scheduler.admit();
    scheduler.begin_drafts();
    for (size_t i = 0; i < count; ++i)
      scheduler.propose(id_at<RequestId>(i), Text(scheduler.reserve_draft(id_at<RequestId>(i), lengths[i]), kDrafted));
    std::ranges::transform(scheduler.schedule(0).runs, lengths.begin(),
                           [](const Run& run) { return run.tokens.size() - 1; });
    scheduler.commit();
    return lengths;
  }

  void accept(size_t request, size_t tokens) {
    for (size_t i = 0; i < tokens; ++i) scheduler.append(id_at<RequestId>(request), kDrafted);
    scheduler.append(id_at<RequestId>(request), TokenId{1});
  }

  size_t free_pages() const { return scheduler.tree().pool().free_count(); }

  static constexpr TokenId kDrafted{0};
  Scheduler scheduler;
  size_t count = 0;
};

using Lengths = std::vector<size_t>;

TEST(Speculation, ADraftCrossesTheEndOfAPageAndRejectedPagesGoBack) {
  for (const CacheShape& shape : {CacheShape(), kWindowShape, kRecurrentShape}) {
    Decoding decoding(with_shape(kRoomForDrafts, shape), {62});
    const size_t before = decoding.free_pages();
    const size_t page = shape.cost.full + shape.cost.window;
    EXPECT_EQ(decoding.step({5}), Lengths{5});
    EXPECT_EQ(decoding.free_pages(), before - page);
    decoding.accept(0, 1);
    EXPECT_EQ(decoding.free_pages(), before);
    EXPECT_EQ(decoding.step({5}), Lengths{5});
    decoding.accept(0, 3);
    EXPECT_EQ(decoding.free_pages(), before - page);
    EXPECT_EQ(decoding.scheduler.evaluated_count({}), 67);
  }
}

TEST(Speculation, ADraftTakesNoPageFromAnotherRequest) {
  Decoding decoding({{.rows = 200, .outputs = 34, .context = 128, .pages = 3}, 2}, {62, 65});
  ASSERT_EQ(decoding.free_pages(), 1);
  EXPECT_EQ(decoding.step({16, 16}), (Lengths{2, 16}));
}

TEST(Speculation, ADraftEvictsNothingFromThePrefixCache) {
  Decoding decoding({{.rows = 200, .outputs = 34, .context = 128, .pages = 2}, 2}, {62, 30});
  const CacheText cached = decoding.scheduler.remove(id_at<RequestId>(--decoding.count), Scheduler::Cache::keep);
  EXPECT_EQ(decoding.step({16}), Lengths{2});
  EXPECT_EQ(decoding.scheduler.tree().match_prefix({}, cached).cached, 29);
}

TEST(Speculation, TheLongestDraftsAreCutToFitAStep) {
  Decoding decoding({{.rows = 200, .outputs = 3 + 11, .context = 128, .pages = 9}, 3}, {10, 60, 10});
  const size_t before = decoding.free_pages();
  EXPECT_EQ(decoding.step({16, 16, 2}), (Lengths{5, 4, 2}));
  EXPECT_EQ(decoding.free_pages(), before);
}

// Always drafts the same tokens, and counts how the engine uses it.
struct CountingDrafter final : Drafter {
  struct Session final : DraftSession {
    explicit Session(CountingDrafter& parent) : drafter(parent) { ++drafter.live_sessions; }
    ~Session() override { --drafter.live_sessions; }

    CountingDrafter& drafter;
  };

  std::unique_ptr<DraftSession> start_session(CacheOwner /*owner*/, size_t /*prompt_tokens*/) override {
    if (lacks_memory) throw std::bad_alloc();
    return std::make_unique<Session>(*this);
  }

  void draft(const DraftBatch& batch) override {
    for (DraftRequest& request : batch.requests) {
      if (request.max_tokens == 0) continue;
      ++drafts_asked_for;
      request.draft = tokens;
    }
  }

  void record_step(const DecodeStep& step) override { last_step = step; }

  Text tokens;
  bool lacks_memory = false;
  size_t live_sessions = 0;
  size_t drafts_asked_for = 0;
  DecodeStep last_step;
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
  submit();
  engine_.step();
  engine_.step();
  engine_.step();
  const size_t asked = second_->drafts_asked_for;
  EXPECT_GE(asked, 2);
  first_->tokens = {kNanToken, kNanToken};
  engine_.step();
  EXPECT_EQ(first_->drafts_asked_for, asked + 2);
  EXPECT_EQ(second_->drafts_asked_for, asked);
  EXPECT_EQ(first_->last_step.own.drafted, 4);
  EXPECT_EQ(second_->last_step.own.drafted, 0);
  EXPECT_EQ(second_->last_step.all.drafted, 4);
  EXPECT_EQ(second_->last_step.sequences, 2);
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

// An engine whose only drafter is a draft model that is always right.
struct WithDraftModel {
  WithDraftModel(size_t parallel, const FakeDraftModel::Options& options)
      : model(new FakeDraftModel(options)),
        fake({{.rows = 512, .outputs = 40, .context = options.context, .pages = 60}, parallel},
             {.max_draft_tokens = 4, .token_cost = 0.001}, std::unique_ptr<Drafter>(model)) {}

  std::vector<Outcome> run_together(size_t count, size_t prompt_size, const SamplingOptions& sampling = {}) {
    for (size_t i = 0; i < count; ++i)
      fake.engine.submit({.prompt = text(prompt_size, i), .max_tokens = 100, .sampling = sampling, .choice = i});
    return fake.finish();
  }

  FakeDraftModel* model;  // the engine owns it
  FakeEngine fake;
};

TEST(DraftModel, WithTheTargetsLogitsEveryDraftIsSoonAcceptedUnderAnySampling) {
  for (const SamplingOptions& sampling : std::vector<SamplingOptions>{
           {.temperature = 0, .repeat_penalty = 1.3F, .seed = 1},
           {.temperature = 1.5F, .presence_penalty = 1, .logit_bias = {{TokenId{2}, 1}}, .seed = 2},
           {.seed = 3, .xtc_probability = 0.5F, .dry = {.multiplier = 1}}}) {
    WithDraftModel engine(1, {.context = 600});
    const Outcome outcome = engine.run_together(4, 30, sampling).back();
    EXPECT_GT(outcome.drafted_tokens, 60);
    EXPECT_EQ(outcome.accepted_tokens, outcome.drafted_tokens);
  }
}

// Drafts one token at a time for a request whose logits are `target`. Returns how many of the drafts are right.
size_t right_drafts_of(std::span<const float> drafter, std::span<const float> target, size_t count) {
  Text tokens{TokenId{0}};
  Sampler sampler({.temperature = 1, .top_p = 1, .seed = 1}, tokens);
  DraftCalibration calibration;
  DraftSampler drafts(calibration, target.size());
  size_t right = 0;
  while (tokens.size() <= count) {
    DraftRequest request{.tokens = tokens, .max_tokens = 1, .sampler = &sampler};
    drafts.begin(request);
    drafts.extend(drafter, 0);
    tokens.push_back(sampler.choose(target));
    drafts.observe(tokens);
    right += request.draft == Text{tokens.back()} ? 1 : 0;
  }
  return right;
}

TEST(DraftSampler, TrustsItsOwnDrawOrItsLikeliestTokenWhicheverIsRightMoreOften) {
  const std::vector<float> flat{0.3F, 0.2F, 0.1F, 0};
  const std::vector<float> peaked{3, 0, 0.1F, 0.2F};  // the first has a probability of 0.86
  EXPECT_GT(right_drafts_of(flat, flat, 1000), 980);
  EXPECT_GT(right_drafts_of(flat, peaked, 1000), 820);
}

TEST(DraftSampler, TakesAShortRowAndEndsAtOneThatIsNotANumber) {
  const Text tokens{TokenId{7}};
  const Sampler sampler({.temperature = 0, .repeat_penalty = 2, .logit_bias = {{TokenId{6}, 1}}}, tokens);
  DraftCalibration calibration;
  DraftSampler drafts(calibration, 8);
  DraftRequest request{.tokens = tokens, .max_tokens = 4, .sampler = &sampler};
  drafts.begin(request);
  EXPECT_TRUE(drafts.extend(std::vector<float>{1, 9, 8}, 0));
  EXPECT_TRUE(drafts.extend(std::vector<float>{1, 9, 8}, 0));
  EXPECT_FALSE(drafts.extend(std::vector<float>{1, NAN, 8}, 0));
  EXPECT_FALSE(drafts.may_go_on(0));
  EXPECT_EQ(request.draft, (Text{TokenId{1}, TokenId{2}}));  // the draft's own first token is penalized
}

TEST(DraftModel, OnePassDraftsForSeveralRequests) {
  for (const bool is_recurrent : {false, true}) {
    WithDraftModel engine(4, {.context = 800, .sequences = 4, .is_recurrent = is_recurrent});
    size_t drafted = 0;
    for (const Outcome& outcome : engine.run_together(4, 20, {.temperature = 0})) {
      EXPECT_GT(outcome.accepted_tokens, 50);
      drafted += outcome.drafted_tokens;
    }
    EXPECT_LT(engine.model->backend().step_count, drafted / 2);
  }
}

TEST(DraftModel, RequestsBeyondItsPagesGoWithoutDraftsUntilOthersEnd) {
  WithDraftModel engine(3, {.context = 400, .sequences = 3});
  const std::vector<Outcome> outcomes = engine.run_together(3, 200, {.temperature = 0});
  EXPECT_GT(outcomes[0].accepted_tokens, 60);
  EXPECT_GT(outcomes[1].accepted_tokens, 20);
  EXPECT_LT(outcomes[1].accepted_tokens, outcomes[0].accepted_tokens - 10);
  EXPECT_LE(engine.model->backend().token_count, 3 * 300);
}

TEST(DraftModel, KeepsAConversationForItsNextTurnButNotForAnotherOwner) {
  WithDraftModel engine(1, {.context = 1200, .sequences = 2});
  const auto tokens_evaluated_for = [&](const Text& prompt, CacheOwner owner) {
    const size_t before = engine.model->backend().token_count;
    engine.fake.engine.run({.prompt = prompt, .max_tokens = 40, .sampling = {.temperature = 0}, .owner = owner});
    return engine.model->backend().token_count - before;
  };
  EXPECT_GT(tokens_evaluated_for(text(200, 1), {}), 200);
  EXPECT_GT(tokens_evaluated_for(text(200, 2), {}), 200);
  EXPECT_LT(tokens_evaluated_for(text(200, 1) + text(10, 3), {}), 60);
  EXPECT_GT(tokens_evaluated_for(text(200, 1), {.salt = 1}), 200);
}

TEST(DraftModel, PrefillsAnotherConversationOnlyOnceTheLastPrefillIsRecoveredOrTheReplyIsLong) {
  constexpr BackendLimits kLimits{.rows = 64, .outputs = 2, .context = 600, .pages = 10};
  auto* backend = new FakeBackend(kLimits);
  DraftModel model(std::unique_ptr<Backend>(backend), kLimits, kFakeVocabulary, kFakeVocabulary);
  size_t step_number = 0;
  const auto prefills = [&](unsigned seed, double step_seconds, size_t generated = 0) {
    const Text tokens = text(200 + generated, seed);
    const auto session = model.start_session({}, 200);
    const size_t before = backend->token_count;
    for (int step = 0; step < 3; ++step) {  // too few to reach a draft, whose time would exhaust the budget
      model.record_step({++step_number, 1, step_seconds});
      draft_for(model, *session, tokens, 0.01);
    }
    return backend->token_count > before;
  };
  EXPECT_TRUE(prefills(1, 1e-12));
  EXPECT_FALSE(prefills(2, 1e-12));
  EXPECT_FALSE(prefills(3, 1e-12, 49));
  EXPECT_TRUE(prefills(3, 1e-12, 50));
  EXPECT_TRUE(prefills(2, 1e6));
}

TEST(DraftModel, FollowsAReplyOnlyWhileTheBudgetLasts) {
  constexpr BackendLimits kLimits{.rows = 64, .outputs = 1, .context = 600, .pages = 10};
  auto* backend = new FakeBackend(kLimits);
  DraftModel model(std::unique_ptr<Backend>(backend), kLimits, kFakeVocabulary, kFakeVocabulary);
  const auto session = model.start_session({}, 20);
  for (size_t step = 1; step < 25; ++step) {
    model.record_step({step, 1, 1e-12});
    draft_for(model, *session, text(20 * step, 1), 0.01);
  }
  EXPECT_GT(backend->token_count, 20);
  EXPECT_LT(backend->token_count, 100);
}

}  // namespace
}  // namespace samovar::test
