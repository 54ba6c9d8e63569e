#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/reply_text.h"
#include "engine/sampler.h"
#include "support/files.h"

namespace samovar::test {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using Shares = std::vector<double>;

const std::vector<float> kLogits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
const SamplingOptions kPlain{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0, .seed = 1};

// Of 20,000 draws, so a share's standard error is under 0.004.
void expect_shares(const SamplingOptions& options, const Shares& expected) {
  constexpr int kDraws = 20'000;
  Sampler sampler(options, {});
  Shares shares(kLogits.size());
  for (int i = 0; i < kDraws; ++i) shares.at(index_of(sampler.choose(kLogits))) += 1.0 / kDraws;
  EXPECT_THAT(shares, Pointwise(DoubleNear(0.015), expected));
  for (size_t i = 0; i < shares.size(); ++i) EXPECT_EQ(shares[i] == 0, expected[i] == 0) << i;
}

template <class T>
SamplingOptions with(T SamplingOptions::*member, std::type_identity_t<T> value, SamplingOptions options = kPlain) {
  options.*member = std::move(value);
  return options;
}

TEST(Sampler, DrawsFromWhatEachFilterLeaves) {
  expect_shares(kPlain, {0.1, 0.4, 0.2, 0.3});
  expect_shares(with(&SamplingOptions::temperature, 0.5F), {1 / 30., 16 / 30., 4 / 30., 9 / 30.});
  expect_shares(with(&SamplingOptions::temperature, 0), {0, 1, 0, 0});
  expect_shares(with(&SamplingOptions::temperature, 1e-38F), {0, 1, 0, 0});
  expect_shares(with(&SamplingOptions::top_k, 2), {0, 4 / 7., 0, 3 / 7.});
  expect_shares(with(&SamplingOptions::top_p, 0.75F), {0, 4 / 9., 2 / 9., 3 / 9.});
  expect_shares(with(&SamplingOptions::top_p, 0), {0, 1, 0, 0});
  expect_shares(with(&SamplingOptions::min_p, 0.6F), {0, 4 / 7., 0, 3 / 7.});
  expect_shares(with(&SamplingOptions::logit_bias, {{TokenId{1}, -INFINITY}, {TokenId{0}, std::log(5.F)}}),
                {0.5, 0, 0.2, 0.3});
  expect_shares(with(&SamplingOptions::logit_bias, {{TokenId{2}, INFINITY}}), {0, 0, 1, 0});
}

TEST(Sampler, TopPFollowsTopKAndPrecedesTemperature) {
  expect_shares(with(&SamplingOptions::top_p, 0.75F, with(&SamplingOptions::top_k, 3)), {0, 4 / 7., 0, 3 / 7.});
  expect_shares(with(&SamplingOptions::top_p, 0.6F, with(&SamplingOptions::temperature, 1e6F)), {0, 0.5, 0, 0.5});
}

// The entropy is 1.28, and the surprises are 2.30, 0.92, 1.61 and 1.20.
TEST(Sampler, TypicalKeepsTheTokensNearestToTheExpectedSurprise) {
  expect_shares(with(&SamplingOptions::typical_p, 0.2F), {0, 0, 0, 1});
  expect_shares(with(&SamplingOptions::typical_p, 0.4F), {0, 0, 0.4, 0.6});
  expect_shares(with(&SamplingOptions::typical_p, 0.6F), {0, 4 / 9., 2 / 9., 3 / 9.});
}

TEST(Sampler, XtcSparesTheLeastLikelyOfTheTopChoices) {
  const SamplingOptions always = with(&SamplingOptions::xtc_probability, 1);
  expect_shares(with(&SamplingOptions::xtc_threshold, 0.15F, always), {1 / 3., 0, 2 / 3., 0});
  expect_shares(with(&SamplingOptions::xtc_threshold, 0.35F, always), {0.1, 0.4, 0.2, 0.3});
  expect_shares(with(&SamplingOptions::xtc_threshold, 0.25F, with(&SamplingOptions::xtc_probability, 0.5F)),
                {0.05 + 1 / 12., 0.2, 0.1 + 2 / 12., 0.15 + 3 / 12.});
}

TEST(Sampler, AMaskComesBeforeTopK) {
  TokenMask allowed(kLogits.size());
  Sampler sampler(with(&SamplingOptions::logit_bias, {{TokenId{3}, -INFINITY}}, with(&SamplingOptions::top_k, 1)), {});
  allowed.add(TokenId{3});
  EXPECT_EQ(sampler.choose_among(kLogits, &allowed), std::nullopt);
  allowed.add(TokenId{0});
  EXPECT_EQ(sampler.choose_among(kLogits, &allowed), TokenId{0});
}

TEST(Sampler, TopKFindsTheLikeliestOfALargeVocabulary) {
  std::vector<float> logits(5003);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<float>(i) * 1e-6F;
  const float floor = logits.end()[-5];
  for (int round = 0; round < 2; ++round, std::ranges::shuffle(logits, std::mt19937(1))) {
    Sampler sampler(with(&SamplingOptions::top_k, 5), {});
    std::set<float> drawn;
    for (int i = 0; i < 200; ++i) drawn.insert(logits[index_of(sampler.choose(logits))]);
    EXPECT_EQ(drawn.size(), 5);
    EXPECT_EQ(*drawn.begin(), floor);
  }
}

std::vector<int> greedy_tokens(SamplingOptions options, const std::vector<float>& logits,
                               const std::vector<TokenId>& prompt = {}) {
  options.temperature = 0;
  Sampler sampler(options, prompt);
  std::vector<int> tokens(5);
  for (int& token : tokens) token = static_cast<int>(sampler.choose(logits));
  return tokens;
}

TEST(Sampler, PenaltiesCountRecentTokensOfPromptAndReply) {
  using V = std::vector<int>;
  EXPECT_EQ(greedy_tokens({.repeat_penalty = 2}, {4, 3, 1}), (V{0, 1, 0, 0, 0}));
  EXPECT_EQ(greedy_tokens({.repeat_penalty = 2}, {-2, -3, -5}), (V{0, 1, 0, 0, 0}));
  EXPECT_EQ(greedy_tokens({.presence_penalty = 2}, {4, 3, 1}, {TokenId{0}}), (V{1, 0, 0, 0, 0}));
  EXPECT_EQ(greedy_tokens({.frequency_penalty = 2}, {4, 3, 0.5F}), (V{0, 1, 0, 1, 2}));
  EXPECT_EQ(greedy_tokens({.presence_penalty = 9, .penalty_window = 1}, {4, 3, 1}), (V{0, 1, 0, 1, 0}));
}

TEST(Sampler, DryPenalizesARepeatByItsLength) {
  // Token 0 would lengthen the repeat 1 2 3, and so loses 2 * 3^(3 - 2) = 6.
  std::vector<TokenId> prompt;
  for (const int token : {1, 2, 3, 0, 4, 1, 2, 3}) prompt.push_back(TokenId{token});
  const auto first = [&](float lead, DryOptions dry) {
    dry.multiplier = 2;
    dry.base = 3;
    return greedy_tokens({.dry = std::move(dry)}, {lead, -9, -9, -9, 0}, prompt).front();
  };
  const auto breaks_at = [](int at) { return [at](TokenId token) { return token == TokenId{at}; }; };
  EXPECT_EQ(first(6.1F, {}), 0);
  EXPECT_EQ(first(5.9F, {}), 4);
  EXPECT_EQ(first(0.1F, {.allowed_length = 4}), 0);
  EXPECT_EQ(first(0.1F, {.window = 6}), 0);
  EXPECT_EQ(first(2.1F, {.is_break = breaks_at(1)}), 0);
  EXPECT_EQ(first(1.9F, {.is_break = breaks_at(1)}), 4);
  EXPECT_EQ(first(0.1F, {.is_break = breaks_at(0)}), 0);
}

TEST(Sampler, TheSeedDecidesTheTokens) {
  const auto tokens = [](uint64_t seed) {
    Sampler sampler(with(&SamplingOptions::seed, seed), {});
    std::vector<TokenId> result(50);
    for (TokenId& token : result) token = sampler.choose(kLogits);
    return result;
  };
  EXPECT_EQ(tokens(1), tokens(1));
  EXPECT_NE(tokens(1), tokens(2));
}

TEST(Sampler, MeaninglessOptionsAreRefused) {
  EXPECT_THAT(error_of([] { with(&SamplingOptions::top_p, 1.5F).check(4); }), HasSubstr("top-p is 1.5"));
  EXPECT_THAT(error_of([] { with(&SamplingOptions::temperature, NAN).check(4); }), HasSubstr("temperature"));
  EXPECT_THAT(error_of([] { with(&SamplingOptions::repeat_penalty, 0).check(4); }), HasSubstr("repeat penalty"));
  EXPECT_THAT(error_of([] { with(&SamplingOptions::logit_bias, {{TokenId{4}, 1.F}}).check(4); }), HasSubstr("token 4"));
  EXPECT_THAT(error_of([] {
                with(&SamplingOptions::logit_bias, {{TokenId{0}, -INFINITY}}).check(1);
              }),
              HasSubstr("every token"));
}

TEST(Sampler, AnyLogitThatIsNoNumberIsFound) {
  std::vector<float> logits(130, 1);
  EXPECT_TRUE(all_finite(logits));
  for (float& logit : logits) {
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
      logit = bad;
      EXPECT_FALSE(all_finite(logits));
    }
    logit = 1;
  }
}

TEST(ReplyText, HoldsBackHalfCharactersAndBeginningsOfStopTexts) {
  ReplyText text({"\nUser:"});
  EXPECT_EQ(text.push("caf\xC3"), "caf");
  EXPECT_EQ(text.push("\xA9\nU"), "é");
  EXPECT_EQ(text.push("h\nUse"), "\nUh");
  EXPECT_FALSE(text.stopped());
  EXPECT_EQ(text.push("r: more"), "");
  EXPECT_TRUE(text.stopped());
  EXPECT_EQ(text.finish(), "");
}

TEST(ReplyText, GivesUpWhatItHeldAtTheEnd) {
  ReplyText text({"END"});
  EXPECT_EQ(text.push("the EN\xE2"), "the ");
  EXPECT_EQ(text.finish(), "EN\uFFFD");
}

}  // namespace
}  // namespace samovar::test
