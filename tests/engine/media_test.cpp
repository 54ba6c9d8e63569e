// Pictures in the engine: when they are encoded, and what is reused. RandomTraffic has them too.
#include <gmock/gmock.h>

#include <thread>

#include "engine/random_traffic.h"

namespace samovar::test {
namespace {

Request question_about(const std::string& name, const Tokens& before, const Tokens& question, size_t rows = 100) {
  Request request{.prompt = before, .max_tokens = 0};
  add_picture(request, name, rows);
  request.prompt = request.prompt + question;
  return request;
}

struct SeeingEngine : FakeEngine {
  explicit SeeingEngine(const SchedulerOptions& options = room(1000, 60)) : FakeEngine(options) {
    backend->may_wait = true;
  }

  Transcript transcript_of(const Request& request) {
    Transcript transcript;
    engine.run(transcript.listen(request));
    return transcript;
  }
};

TEST(Pictures, ASecondQuestionComputesOnlyItself) {
  for (const CacheShape& shape : {CacheShape(), kWindowShape, kRecurrentShape}) {
    SeeingEngine fake(with_shape(room(1000, 60), shape));
    Request first = question_about("cat", text(10, 1), Tokens(7, TokenId{2}));
    first.boundaries = {111};
    EXPECT_EQ(fake.engine.run(first).encoded_media, 1);
    const Outcome second = fake.engine.run(question_about("cat", text(10, 1), Tokens(9, TokenId{3})));
    EXPECT_EQ(second.computed_prompt_tokens, 9);
    EXPECT_EQ(second.encoded_media, 0);
    EXPECT_EQ(fake.encoder->calls, 1);
  }
}

TEST(Pictures, AnotherConversationSkipsTheEncoderButAnotherOwnerDoesNot) {
  SeeingEngine fake;
  fake.engine.run(question_about("cat", text(10, 1), text(5, 1)));
  Request elsewhere = question_about("cat", text(20, 2), text(5, 1));
  EXPECT_EQ(fake.engine.run(elsewhere).encoded_media, 0);
  elsewhere.owner = {.tenant = TenantId{1}};
  EXPECT_EQ(fake.engine.run(elsewhere).encoded_media, 1);
  elsewhere.owner = {.salt = 1};
  EXPECT_EQ(fake.engine.run(elsewhere).encoded_media, 1);
  EXPECT_EQ(fake.encoder->calls, 3);
}

TEST(Pictures, RequestsThatArriveTogetherShareOneEncoding) {
  SeeingEngine fake;
  for (unsigned seed = 0; seed < 3; ++seed) fake.engine.submit(question_about("cat", text(10, seed), text(5, 1)));
  EXPECT_THAT(fake.finish(), testing::Each(testing::Field(&Outcome::ending, Ending::max_tokens)));
  EXPECT_EQ(fake.encoder->calls, 1);
}

TEST(Pictures, OneIsNeverTakenForAnotherInItsPlace) {
  for (const CacheShape& shape : {CacheShape(), kWindowShape, kRecurrentShape}) {
    for (const auto& [start, rows] : kPicturePlaces) {
      SCOPED_TRACE(testing::Message() << rows << " rows from slot " << start);
      const auto about = [&, start = start, rows = rows](const std::string& name) {
        Request request = question_about(name, text(start, 1), text(70, 1), rows);
        request.boundaries = {start + 1};
        return request;
      };
      SeeingEngine fake(with_shape(room(1000, 60), shape));
      fake.engine.run(about("cat"));
      const Transcript alone = SeeingEngine().transcript_of(about("dog"));
      EXPECT_EQ(fake.transcript_of(about("dog")).logits, alone.logits);
      EXPECT_EQ(fake.transcript_of(about("dog")).logits, alone.logits) << "from the pages that the cache has kept";
      for (const char* name : {"cat", "dog"}) EXPECT_EQ(fake.engine.run(about(name)).computed_prompt_tokens, 1);
    }
  }
}

TEST(Pictures, ErasingATextLeavesTheSameTextWithAnotherPicture) {
  SeeingEngine fake;
  const CacheText cat = fake.engine.run(question_about("cat", text(10, 1), text(5, 1))).text;
  const CacheText dog = fake.engine.run(question_about("dog", text(10, 1), text(5, 1))).text;
  fake.engine.erase_sequence({}, cat);
  EXPECT_EQ(fake.engine.cached_length({}, cat), 10);
  EXPECT_EQ(fake.engine.cached_length({}, dog), dog.size());
}

TEST(Pictures, OtherRequestsDecodeWhileOneIsEncoded) {
  SeeingEngine fake;
  Gate gate;
  fake.encoder->before = [&](const MediaInput&, const std::stop_token&) { gate.wait(); };
  const RequestId seeing = fake.engine.submit(question_about("cat", text(10, 1), text(5, 1)));
  const RequestId talking = fake.engine.submit({.prompt = text(10, 2), .max_tokens = 50});
  std::vector<Outcome> ended;
  while (ended.empty()) ended = fake.engine.step();
  gate.open();
  EXPECT_EQ(ended.front().request, talking);
  EXPECT_EQ(ended.front().generated_tokens, 50);
  EXPECT_EQ(fake.finish().front().request, seeing);
}

TEST(Pictures, CancellingTheRequestStopsItsEncoding) {
  SeeingEngine fake;
  fake.encoder->before = [](const MediaInput& input, const std::stop_token& stop) {
    while (*input.file == "endless" && !stop.stop_requested()) std::this_thread::yield();
  };
  const RequestId endless = fake.engine.submit(question_about("endless", text(10, 1), text(5, 1)));
  fake.engine.step();
  fake.engine.cancel(endless);
  fake.finish();
  EXPECT_EQ(fake.engine.run(question_about("cat", text(10, 1), text(5, 1))).encoded_media, 1);
}

TEST(Pictures, OneThatCannotBeEncodedFailsItsRequestAloneAndIsTriedAgain) {
  SeeingEngine fake;
  fake.encoder->before = [&](const MediaInput&, const std::stop_token&) {
    if (fake.encoder->calls == 1) fail("No light.");
  };
  const Request request = question_about("cat", text(10, 1), text(5, 1));
  fake.engine.submit(request);
  const Outcome failed = fake.finish().front();
  EXPECT_EQ(failed.ending, Ending::failed);
  EXPECT_EQ(failed.error, "No light.");
  EXPECT_EQ(fake.engine.run(request).encoded_media, 1);
}

TEST(Pictures, ATenantsManyPicturesDoNotEvictAnothersFew) {
  SeeingEngine fake;
  Request own = question_about("cat", text(10, 1), text(5, 1), kFakeCachedRows / 4);
  own.owner.tenant = TenantId{1};
  fake.engine.run(own);
  const auto flood = [&](size_t number, unsigned seed) {
    return fake.engine.run(question_about(std::to_string(number), text(10, seed), text(5, 1), kFakeCachedRows / 4));
  };
  for (size_t number = 0; number < 8; ++number) flood(number, 1);
  EXPECT_EQ(flood(7, 2).encoded_media, 0);
  EXPECT_EQ(flood(0, 2).encoded_media, 1);
  own.prompt.insert(own.prompt.begin(), 3, TokenId{4});
  EXPECT_EQ(fake.engine.run(own).encoded_media, 0);
}

// Each picture fills the memory for rows, and each second request waits for the snapshot of the one before.
TEST(Pictures, RequestsThatShareSeveralLargeOnesAllFinish) {
  SeeingEngine fake(with_shape(room(1000, 200), kRecurrentShape));
  for (unsigned seed = 0; seed < 4; ++seed) {
    Request request{.prompt = text(10, seed / 2), .max_tokens = 0};
    for (const char* name : {"cat", "dog"}) add_picture(request, name + std::to_string(seed / 2), kFakeCachedRows);
    fake.engine.submit(request);
  }
  for (size_t step = 0; step < 1000 && !fake.engine.is_idle(); ++step) fake.engine.step();
  EXPECT_TRUE(fake.engine.is_idle());
  EXPECT_EQ(fake.encoder->calls, 4);
}

TEST(Pictures, SmallOnesThatKeepComingDoNotStarveALargeOne) {
  SeeingEngine fake;
  size_t count = 0;
  const auto submit_small = [&] { fake.engine.submit(question_about(std::to_string(++count), {}, text(5, 1), 10)); };
  for (int i = 0; i < 3; ++i) submit_small();
  Request large = question_about("cat", {}, {}, kFakeCachedRows);
  add_picture(large, "dog", kFakeCachedRows);
  const RequestId id = fake.engine.submit(large);
  while (fake.engine.progress(id) && count < 100) {
    for (size_t ended = fake.engine.step().size(); ended > 0; --ended) submit_small();
  }
  EXPECT_LT(count, 20);
}

TEST(Pictures, RowsThatSeeEachOtherGoIntoOneStepBeyondItsBudget) {
  SchedulerOptions options = room(1000, 60, 4, 204);
  options.needs_whole_spans = true;
  SeeingEngine fake(options);
  Request request = question_about("cat", text(10, 1), text(5, 1), 200);
  request.needs_short_steps = true;
  EXPECT_EQ(fake.engine.run(request).computed_prompt_tokens, 216);
  EXPECT_THROW(fake.engine.submit(question_about("cat", text(10, 1), text(5, 1), 201)), Error);
}

TEST(Pictures, TextGoesOnAfterTheLongerSideOfAGrid) {
  SeeingEngine fake;
  Request request{.prompt = text(2, 1), .max_tokens = 0};
  add_picture(request, "cat", 6, 1, 3);
  fake.engine.run(request);
  std::vector<size_t> times;
  for (const FakeSlot& slot : fake.backend->last_seen) times.push_back(slot.position);
  EXPECT_THAT(times, testing::ElementsAre(0, 1, 2, 2, 2, 2, 2, 2, 5));
}

TEST(Pictures, AContextShiftDropsAPictureWhole) {
  SeeingEngine fake(room(200, 10));
  Request request{.prompt = text(80, 1), .max_tokens = 40, .shift_keep_tokens = 4};
  add_picture(request, "dropped", 20, 2);
  add_picture(request, "kept", 50);
  const CacheText end = fake.engine.run(request).text;
  const CacheText prompt = cache_text_of(request.prompt, request.media);
  EXPECT_EQ(common_length(prompt.view().from(121), end.view().from(4)), prompt.size() - 121);
}

TEST(Pictures, APromptWhoseMediaTokensDoNotMatchItsPicturesIsRefused) {
  SeeingEngine fake;
  const Request whole = question_about("cat", text(10, 1), text(5, 1));
  const auto submit_with = [&](const auto& change) {
    Request request = whole;
    change(request);
    fake.engine.submit(request);
  };
  EXPECT_THROW(submit_with([](Request& request) { request.media.clear(); }), Error);
  EXPECT_THROW(submit_with([](Request& request) { request.prompt.erase(request.prompt.begin() + 20); }), Error);
  EXPECT_THROW(submit_with([](Request& request) { request.prompt.resize(110); }), Error);
  EXPECT_THROW(submit_with([](Request& request) { request.logits_from = 109; }), Error);
  EXPECT_TRUE(fake.engine.is_idle());
}

}  // namespace
}  // namespace samovar::test
