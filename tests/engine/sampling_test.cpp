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
