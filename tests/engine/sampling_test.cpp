#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/sampling/logit_row.h"
#include "engine/sampling/sampler.h"
#include "support/files.h"

namespace samovar::test {
namespace {

using Frequencies = std::vector<double>;

const std::vector<float> kLogits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
const SamplingOptions kPlain{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0, .seed = 1};

// Compares each token's frequency in 20,000 draws with `expected`. The standard error is under 0.004.
void expect_frequencies(const SamplingOptions& options, const Frequencies& expected) {
  constexpr int kDraws = 20'000;
  Sampler sampler(options, {});
  Frequencies frequencies(kLogits.size());
  for (int i = 0; i < kDraws; ++i) frequencies.at(index_of(sampler.choose(kLogits))) += 1.0 / kDraws;
  EXPECT_THAT(frequencies, testing::Pointwise(testing::DoubleNear(0.015), expected));
  for (size_t i = 0; i < frequencies.size(); ++i) EXPECT_EQ(frequencies[i] == 0, expected[i] == 0) << i;
}

template <class T>
SamplingOptions with(T SamplingOptions::*member, std::type_identity_t<T> value, SamplingOptions options = kPlain) {
  options.*member = std::move(value);
  return options;
}

SamplingOptions random_options(std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<float> values) { return values.begin()[random() % values.size()]; };
  SamplingOptions options{.temperature = one_of({0, 1, 50}),
                          .top_k = random() % 12,
                          .top_p = one_of({1, 0.9F}),
                          .min_p = 0,
                          .repeat_penalty = one_of({1, 1, 9, 0.2F}),
                          .presence_penalty = one_of({0, 0, 9, -9}),
                          .penalty_window = random() % 8,
                          .seed = random(),
                          .dry = {.multiplier = one_of({0, 0, 0, 9}), .allowed_length = 1},
                          .top_n_sigma = one_of({-1, -1, -1, 1}),
                          .dynatemp_range = one_of({0, 0, 0, 1}),
                          .mirostat = {.version = random() % 8 == 0 ? 2U : 0U}};
  for (size_t i = random() % 3; i > 0; --i)
    options.logit_bias[id_at<TokenId>(random() % 40)] = one_of({-INFINITY, -3, 9});
  if (random() % 3 == 0) std::ranges::shuffle(options.order, random);
  return options;
}

TEST(Sampler, ChoosesTheSameTokensFromTheTopLogitsWheneverItSaysSo) {
  constexpr size_t kSize = 40;
  constexpr size_t kTop = 10;
  EXPECT_TRUE(Sampler({}, {}).needs_only_top(kTopLogits));
  EXPECT_TRUE(Sampler({.repeat_penalty = 1.1F}, {}).needs_only_top(kTopLogits));
  std::mt19937 random(1);
  LogitRow row(kSize);
  for (size_t tried = 0; tried < 300;) {
    const SamplingOptions options = random_options(random);
    Sampler with_all(options, {});
    Sampler with_top(options, {});
    if (!with_top.needs_only_top(kTop)) continue;
    ++tried;
    std::vector<float> logits(kSize);
    for (float& logit : logits) logit = static_cast<float>(random() % 16) / 4;  // with many ties
    std::vector<TokenId> tokens(kSize);
    for (size_t i = 0; i < kSize; ++i) tokens[i] = id_at<TokenId>(i);
    std::ranges::stable_sort(tokens, std::greater(), [&](TokenId token) { return logits[index_of(token)]; });
    std::vector<float> top(kTop);
    for (size_t i = 0; i < kTop; ++i) top[i] = logits[index_of(tokens[i])];
    for (size_t step = 0; step < 20; ++step)
      ASSERT_EQ(with_top.choose(row.read({top.data(), kTop, kTop, tokens.data()}, 0)), with_all.choose(logits))
          << tried;
  }
}

TEST(Sampler, DrawsFromWhatEachFilterLeaves) {
  expect_frequencies(kPlain, {0.1, 0.4, 0.2, 0.3});
  expect_frequencies(with(&SamplingOptions::temperature, 0.5F), {1 / 30., 16 / 30., 4 / 30., 9 / 30.});
  expect_frequencies(with(&SamplingOptions::temperature, 0), {0, 1, 0, 0});
  expect_frequencies(with(&SamplingOptions::temperature, -1), {0, 1, 0, 0});
  expect_frequencies(with(&SamplingOptions::temperature, 1e-38F), {0, 1, 0, 0});
  expect_frequencies(with(&SamplingOptions::top_k, 2), {0, 4 / 7., 0, 3 / 7.});
  expect_frequencies(with(&SamplingOptions::top_p, 0.75F), {0, 4 / 9., 2 / 9., 3 / 9.});
  expect_frequencies(with(&SamplingOptions::top_p, 0), {0, 1, 0, 0});
  expect_frequencies(with(&SamplingOptions::min_p, 0.6F), {0, 4 / 7., 0, 3 / 7.});
  expect_frequencies(with(&SamplingOptions::logit_bias, {{TokenId{1}, -INFINITY}, {TokenId{0}, std::log(5.F)}}),
                     {0.5, 0, 0.2, 0.3});
  expect_frequencies(with(&SamplingOptions::logit_bias, {{TokenId{2}, INFINITY}}), {0, 0, 1, 0});
}

TEST(Sampler, TopPFollowsTopKAndPrecedesTemperature) {
  expect_frequencies(with(&SamplingOptions::top_p, 0.75F, with(&SamplingOptions::top_k, 3)), {0, 4 / 7., 0, 3 / 7.});
  expect_frequencies(with(&SamplingOptions::top_p, 0.6F, with(&SamplingOptions::temperature, 1e6F)), {0, 0.5, 0, 0.5});
}

// The entropy is 1.28, and the surprises are 2.30, 0.92, 1.61 and 1.20.
TEST(Sampler, TypicalKeepsTheTokensNearestToTheExpectedSurprise) {
  expect_frequencies(with(&SamplingOptions::typical_p, 0.2F), {0, 0, 0, 1});
  expect_frequencies(with(&SamplingOptions::typical_p, 0.4F), {0, 0, 0.4, 0.6});
  expect_frequencies(with(&SamplingOptions::typical_p, 0.6F), {0, 4 / 9., 2 / 9., 3 / 9.});
}

TEST(Sampler, XtcSparesTheLeastLikelyOfTheTopChoices) {
  const SamplingOptions always = with(&SamplingOptions::xtc_probability, 1);
  expect_frequencies(with(&SamplingOptions::xtc_threshold, 0.15F, always), {1 / 3., 0, 2 / 3., 0});
  expect_frequencies(with(&SamplingOptions::xtc_threshold, 0.35F, always), {0.1, 0.4, 0.2, 0.3});
  expect_frequencies(with(&SamplingOptions::xtc_threshold, 0.25F, with(&SamplingOptions::xtc_probability, 0.5F)),
                     {0.05 + 1 / 12., 0.2, 0.1 + 2 / 12., 0.15 + 3 / 12.});
}

SamplingOptions in_order(std::string_view letters, const SamplingOptions& options) {
  return with(&SamplingOptions::order, samplers_from_letters(letters), options);
}

// In this test and the next three, the expected frequencies come from llama.cpp's samplers, through llama-cpp-python
// 0.3.38.
TEST(Sampler, SamplersRunInTheOrderThatIsGiven) {
  const SamplingOptions cool = with(&SamplingOptions::top_p, 0.5F, with(&SamplingOptions::temperature, 0.5F));
  expect_frequencies(in_order("tp", cool), {0, 1, 0, 0});
  expect_frequencies(in_order("pt", cool), {0, 0.64, 0, 0.36});
  expect_frequencies(in_order("", cool), {0.1, 0.4, 0.2, 0.3});
  const SamplingOptions min_p = with(&SamplingOptions::min_p, 0.6F);
  expect_frequencies(in_order("tm", with(&SamplingOptions::temperature, 2, min_p)), {0, 0.3886, 0.2748, 0.3366});
  expect_frequencies(in_order("mp", with(&SamplingOptions::top_p, 0.55F, min_p)), {0, 1, 0, 0});
}

TEST(Sampler, TopNSigmaAndADynamicTemperatureFollowTheSpreadOfTheLogits) {
  expect_frequencies(with(&SamplingOptions::top_n_sigma, 0.5F), {0, 1, 0, 0});
  expect_frequencies(with(&SamplingOptions::top_n_sigma, 1), {0, 0.5714, 0, 0.4286});
  expect_frequencies(with(&SamplingOptions::top_n_sigma, 1.5F), {0, 0.4444, 0.2222, 0.3333});
  const SamplingOptions cool = with(&SamplingOptions::temperature, 0.5F);
  expect_frequencies(with(&SamplingOptions::dynatemp_range, 0.4F, cool), {0.0819, 0.4276, 0.1871, 0.3034});
  expect_frequencies(with(&SamplingOptions::dynatemp_exponent, 8, with(&SamplingOptions::dynatemp_range, 0.45F, cool)),
                     {0.0372, 0.5218, 0.1393, 0.3017});
}

TEST(Sampler, MinKeepLimitsEachCut) {
  const SamplingOptions two = with(&SamplingOptions::min_keep, 2);
  const SamplingOptions three = with(&SamplingOptions::min_keep, 3);
  expect_frequencies(with(&SamplingOptions::top_p, 0.1F, two), {0, 0.5714, 0, 0.4286});
  expect_frequencies(with(&SamplingOptions::min_p, 0.9F, three), {0, 0.4444, 0.2222, 0.3333});
  expect_frequencies(with(&SamplingOptions::typical_p, 0.2F, two), {0, 0, 0.4, 0.6});
  expect_frequencies(with(&SamplingOptions::xtc_threshold, 0.15F, with(&SamplingOptions::xtc_probability, 1, three)),
                     {0.1, 0.4, 0.2, 0.3});
}

TEST(Sampler, MirostatHoldsTheSurpriseNearItsTarget) {
  for (const size_t version : {1, 2}) {
    const SamplingOptions greedy_cut = with(&SamplingOptions::top_k, 1);  // which mirostat replaces
    expect_frequencies(with(&SamplingOptions::mirostat, {version, 0.6F}, greedy_cut), {0, 0.74, 0, 0.26});
    expect_frequencies(with(&SamplingOptions::mirostat, {version, 1.2F}), {0, 0.521, 0.087, 0.392});
  }
}

TEST(Sampler, InfillEndsTheTextUnlessATokenOrItsPrefixIsLikely) {
  const auto choices = [](const std::vector<float>& probabilities, const TokenMask* allowed = nullptr) {
    static const std::vector<std::optional<std::string_view>> kTexts{std::nullopt, "a", "ab", "c", "d", "e", "f", "g"};
    SamplingOptions options = in_order("mi", with(&SamplingOptions::min_p, 1e-3F));
    options.infill = {[](TokenId token) { return kTexts.at(index_of(token)); }, TokenId{0}};
    std::vector<float> logits;
    logits.reserve(probabilities.size());
    for (const float probability : probabilities) logits.push_back(std::log(probability));
    Sampler sampler(options, {});
    std::set<size_t> drawn;
    for (int i = 0; i < 100; ++i) drawn.insert(index_of(*sampler.sample_among(logits, allowed)));
    return drawn;
  };
  using Tokens = std::set<size_t>;
  EXPECT_EQ(choices({0.1F, 0.5F, 0.1F, 0.1F, 0.1F, 0.05F, 0.05F}), Tokens{0});
  EXPECT_EQ(choices({1e-9F, 0.15F, 0.17F, 0.17F, 0.17F, 0.17F, 0.17F}), Tokens{2});
  const std::vector<float> unsure{1e-9F, 1e-9F, 0.16F, 0.18F, 0.16F, 0.16F, 0.17F, 0.17F};
  EXPECT_EQ(choices(unsure), Tokens{0});
  TokenMask without_end(unsure.size());
  for (size_t token = 1; token < unsure.size(); ++token) without_end.add(id_at<TokenId>(token));
  EXPECT_EQ(choices(unsure, &without_end), Tokens{3});
}

TEST(Sampler, AMaskComesBeforeTopK) {
  TokenMask allowed(kLogits.size());
  Sampler sampler(with(&SamplingOptions::logit_bias, {{TokenId{3}, -INFINITY}}, with(&SamplingOptions::top_k, 1)), {});
  allowed.add(TokenId{3});
  EXPECT_EQ(sampler.sample_among(kLogits, &allowed), std::nullopt);
  allowed.add(TokenId{0});
  EXPECT_EQ(sampler.sample_among(kLogits, &allowed), TokenId{0});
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

TEST(Sampler, APenaltyAfterTopKReordersOnlyWhatIsLeft) {
  const SamplingOptions options{.top_k = 2, .frequency_penalty = 2};
  EXPECT_EQ(greedy_tokens(in_order("ket", options), {4, 3, 0.5F}), (std::vector{0, 1, 0, 1, 0}));
}

TEST(Sampler, NamesHaveSeveralSpellings) {
  const std::vector<std::string> names{"Top-K", "tfs_z", "nucleus", " minp", "temp", "typical_p", ""};
  EXPECT_EQ(samplers_from_names(names), samplers_from_letters("kpmty"));
  EXPECT_EQ(samplers_from_letters("edskypmxt"), default_sampler_order());
  EXPECT_THAT(error_of([] { samplers_from_names(std::vector<std::string>{"top_a"}); }), testing::HasSubstr("'top_a'"));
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

TEST(Sampler, DryFindsTheLongestRepeatInAnyText) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<TokenId> text(1 + random() % 700);
    const size_t period = 1 + random() % 5;
    for (size_t i = 0; i < text.size(); ++i)
      text[i] = i < period || random() % (2 + round) == 0 ? id_at<TokenId>(random() % 2) : text[i - period];
    size_t longest = 0;  // the longest repeat that token 0 would extend
    for (auto at = text.rbegin(); at != text.rend(); ++at) {
      const size_t length = std::mismatch(at + 1, text.rend(), text.rbegin()).second - text.rbegin();
      if (*at == TokenId{0}) longest = std::clamp<size_t>(length, longest, 256);
    }
    const auto is_penalized = [&](size_t allowed) {
      const DryOptions dry{.multiplier = 2, .base = 1, .allowed_length = allowed, .window = SIZE_MAX};
      return greedy_tokens({.dry = dry}, {1, -9, 0}, text).front() != 0;
    };
    EXPECT_EQ(is_penalized(longest), longest > 0) << round;
    EXPECT_FALSE(is_penalized(longest + 1)) << round;
  }
}

TEST(Sampler, ADrawFromAWholeVocabularyReachesItsTail) {
  std::vector<float> logits(10'000);
  for (size_t i = 0; i < logits.size(); i += 2) logits[i] = std::log(3.0F);
  Sampler sampler(kPlain, {});
  double odd_fraction = 0;
  for (int i = 0; i < 400; ++i) odd_fraction += static_cast<double>(index_of(sampler.choose(logits)) % 2) / 400;
  EXPECT_NEAR(odd_fraction, 0.25, 0.07);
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
  with(&SamplingOptions::order, samplers_from_letters("kyyk")).check(4);
  EXPECT_THAT(error_of([] { with(&SamplingOptions::order, samplers_from_letters("ykyy")).check(4); }),
              testing::HasSubstr("typ_p"));
  EXPECT_THAT(error_of([] { with(&SamplingOptions::top_p, 1.5F).check(4); }), testing::HasSubstr("top-p is 1.5"));
  EXPECT_THAT(error_of([] { with(&SamplingOptions::temperature, NAN).check(4); }), testing::HasSubstr("temperature"));
  EXPECT_THAT(error_of([] { with(&SamplingOptions::repeat_penalty, 0).check(4); }),
              testing::HasSubstr("repeat penalty"));
  EXPECT_THAT(error_of([] {
                with(&SamplingOptions::logit_bias, {{TokenId{4}, 1.F}}).check(4);
              }),
              testing::HasSubstr("token 4"));
  EXPECT_THAT(error_of([] {
                with(&SamplingOptions::logit_bias, {{TokenId{0}, -INFINITY}}).check(1);
              }),
              testing::HasSubstr("every token"));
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

}  // namespace
}  // namespace samovar::test
