// The results of the C API's functions with valid arguments.
#include <array>
#include <cmath>

#include "library/library_fixture.h"

namespace samovar::test {
namespace {

TEST_F(Library, DescribesTheModel) {
  samovar_model_info info{.size = sizeof info};
  ASSERT_EQ(samovar_get_info(model, &info), SAMOVAR_OK);
  EXPECT_EQ(info.context, 256);
  EXPECT_EQ(info.vocabulary_size, kAlphabetTokens);
  EXPECT_EQ(info.embedding_size, 0);
}

TEST_F(Library, TokenizesAsTheFlagsSay) {
  const auto tokenize = [&](uint32_t flags) {
    size_t count = 0;
    EXPECT_EQ(samovar_tokenize(model, "h</s>", flags, nullptr, 0, &count), SAMOVAR_OK);
    std::vector<int32_t> tokens(count);
    EXPECT_EQ(samovar_tokenize(model, "h</s>", flags, tokens.data(), tokens.size(), &count), SAMOVAR_OK);
    return tokens;
  };
  EXPECT_THAT(tokenize(0), testing::ElementsAre(kBegin, 'h', kEnd));
  EXPECT_THAT(tokenize(SAMOVAR_NO_ADDED_TOKENS), testing::ElementsAre('h', kEnd));
  EXPECT_THAT(tokenize(SAMOVAR_NO_CONTROL_TOKENS), testing::ElementsAre(kBegin, 'h', '<', '/', 's', '>'));

  const char* bytes = nullptr;
  size_t count = 0;
  ASSERT_EQ(samovar_token_bytes(model, 0xC3, &bytes, &count), SAMOVAR_OK);
  EXPECT_EQ(std::string(bytes, count), "\xC3");
}

TEST_F(Library, StreamsACompletionInWholeCharacters) {
  const CollectedReply reply = complete("uvw");
  EXPECT_EQ(reply.status, SAMOVAR_OK);
  EXPECT_THAT(reply.pieces, testing::ElementsAre("x", "y", "z"));
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_MODEL);
  EXPECT_EQ(reply.outcome.prompt_tokens, 4);
  EXPECT_EQ(reply.outcome.generated_tokens, 4);
  EXPECT_THAT(complete("!").pieces, testing::ElementsAre("é"));
  EXPECT_EQ(samovar_complete(model, "w", nullptr, nullptr), SAMOVAR_OK);
}

TEST_F(Library, SaysWhyAReplyEnded) {
  CollectedReply reply = complete("0", {.max_tokens = 3});
  EXPECT_EQ(reply.text, "123");
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_MAX_TOKENS);

  const std::array<const char*, 3> stop_texts{"cdx", "fg", nullptr};
  reply = complete("a", {.stop_texts = stop_texts.data()});
  EXPECT_EQ(reply.text, "bcde");
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_STOP_TEXT);
  EXPECT_EQ(complete("a", {.max_tokens = 5, .stop_texts = stop_texts.data()}).text, "bcdef");

  reply = complete((std::string(250, '.') + "0").c_str());
  EXPECT_EQ(reply.text, "1234");
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_FULL_CONTEXT);
}

TEST_F(Library, RefusesAPromptThatLeavesNoRoomForAReply) {
  const std::string fills_context(255, '.');  // with the BOS
  EXPECT_TRUE(failed(complete(fills_context.c_str()).status, SAMOVAR_TEXT_TOO_LONG, "needs 257 tokens"));
}

TEST_F(Library, ReusesWhatAnEarlierCallEvaluated) {
  EXPECT_EQ(complete("Once.w").outcome.cached_tokens, 0);
  const CollectedReply reply = complete("Once.wxy.v");
  EXPECT_EQ(reply.text, "wxyz");
  EXPECT_EQ(reply.outcome.cached_tokens, 9);
}

TEST_F(Library, TheSameSeedGivesTheSameText) {
  samovar_sampling sampling{.size = sizeof sampling};
  ASSERT_EQ(samovar_get_sampling(model, &sampling), SAMOVAR_OK);
  EXPECT_EQ(sampling.top_k, 40);
  sampling.temperature = 1000;
  const auto text_of = [&](int64_t seed) {
    sampling.seed = seed;
    sampling.min_p = 0;
    sampling.top_p = 1;
    return complete("0", {.max_tokens = 12, .sampling = &sampling}).text;
  };
  EXPECT_EQ(text_of(1), text_of(1));
  EXPECT_NE(text_of(1), text_of(2));
}

TEST_F(Library, ChatsThroughTheTemplate) {
  const CollectedReply reply = chat({{"system", "S"}, {"user", "</s>"}}, {.max_tokens = 3});
  EXPECT_EQ(reply.text, "abc");
  EXPECT_EQ(reply.outcome.prompt_tokens, 1 + std::string("system:S\nuser:</s>\nassistant:\n").size());
  EXPECT_EQ(chat({{"user", "U"}, {"assistant", "v"}}).text, "wxyz");
}

TEST_F(Library, TellsReasoningFromTheAnswerOnlyInAChat) {
  const CollectedReply reply = chat({{"user", "U"}}, {.template_variables = R"({"opening": "?"})"});
  EXPECT_EQ(reply.reasoning, "PQ");
  EXPECT_EQ(reply.text, "xyz");
  EXPECT_EQ(complete("?").text, "<think>PQ</think>xyz");
}

TEST_F(Library, TakesAnotherTemplate) {
  const std::string file = folder.write("own.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}");
  ASSERT_EQ(load({.context = 256, .chat_template_file = file.c_str()}), SAMOVAR_OK) << samovar_last_error();
  EXPECT_EQ(chat({{"user", "w"}}).text, "xyz");
}

TEST_F(Library, EmbedsMoreTextsThanRunAtOnceInTheirOrder) {
  ASSERT_EQ(load({.context = 256, .parallel = 4, .pooling = "mean"}), SAMOVAR_OK) << samovar_last_error();
  samovar_model_info info{.size = sizeof info};
  ASSERT_EQ(samovar_get_info(model, &info), SAMOVAR_OK);
  ASSERT_EQ(info.embedding_size, kAlphabetWidth);

  constexpr size_t kCount = 70;
  std::vector<std::string> texts(kCount);
  std::vector<const char*> pointers(kCount);
  for (size_t i = 0; i < kCount; ++i) pointers[i] = texts[i].assign(2, static_cast<char>('0' + i)).c_str();
  std::vector<float> vectors(kCount * kAlphabetWidth);
  ASSERT_EQ(samovar_embed(model, pointers.data(), kCount, vectors.data(), vectors.size()), SAMOVAR_OK);
  for (size_t i = 0; i < kCount; ++i) {
    EXPECT_NEAR(vectors[i * kAlphabetWidth + kBegin], 1 / std::sqrt(5), 1e-5) << i;
    EXPECT_NEAR(vectors[i * kAlphabetWidth + '0' + i], 2 / std::sqrt(5), 1e-5) << i;
  }
}

}  // namespace
}  // namespace samovar::test
