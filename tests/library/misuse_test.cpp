// Wrong arguments, and callers that were built with another header.
#include <array>
#include <cmath>

#include "library/library_fixture.h"

namespace samovar::test {
namespace {

// These offsets are the ABI. Moving a field would break programs that are already built.
static_assert(offsetof(samovar_model_options, quantize) == 40 && offsetof(samovar_model_options, pooling) == 64);
static_assert(offsetof(samovar_model_info, embedding_size) == 24 && sizeof(samovar_message) == 16);
static_assert(offsetof(samovar_sampling, seed) == 24 && offsetof(samovar_sampling, frequency_penalty) == 52);
static_assert(offsetof(samovar_reply_options, max_tokens) == 32 && offsetof(samovar_reply_options, cancellation) == 64);
static_assert(offsetof(samovar_reply_options, picture_count) == 80 && sizeof(samovar_picture) == 32);
static_assert(offsetof(samovar_outcome, ending) == 32 && offsetof(samovar_request_options, cancellation) == 32);

template <class Struct>
struct FromNewerHeader {
  Struct known{.size = sizeof(Struct) + sizeof(uint64_t)};
  uint64_t added = 0;
};

TEST_F(Library, RefusesNullArguments) {
  samovar_model* other = model;
  EXPECT_TRUE(refused(samovar_load(nullptr, nullptr, &other), "'path' is NULL"));
  EXPECT_EQ(other, nullptr);
  EXPECT_TRUE(refused(samovar_load(path.c_str(), nullptr, nullptr), "'model' is NULL"));
  EXPECT_TRUE(refused(samovar_get_info(model, nullptr), "'info' is NULL"));
  EXPECT_TRUE(refused(samovar_get_sampling(model, nullptr), "'sampling' is NULL"));
  EXPECT_TRUE(refused(samovar_new_cancellation(nullptr), "'cancellation' is NULL"));
  size_t count = 0;
  const char* bytes = nullptr;
  EXPECT_TRUE(refused(samovar_tokenize(model, nullptr, 0, nullptr, 0, &count), "'text' is NULL"));
  EXPECT_TRUE(refused(samovar_tokenize(model, "a", 0, nullptr, 9, &count), "'tokens' is NULL"));
  EXPECT_TRUE(refused(samovar_tokenize(model, "a", 0, nullptr, 0, nullptr), "'count' is NULL"));
  EXPECT_TRUE(refused(samovar_token_bytes(model, 0, nullptr, &count), "'bytes' is NULL"));
  EXPECT_TRUE(refused(samovar_chat(model, nullptr, 1, nullptr, nullptr), "'messages' is NULL"));
  EXPECT_TRUE(refused(chat({{"user", "a"}, {"user", nullptr}}).status, "'messages[1].content' is NULL"));

  for (const samovar_status status :
       {samovar_get_info(nullptr, nullptr), samovar_get_sampling(nullptr, nullptr),
        samovar_tokenize(nullptr, "a", 0, nullptr, 0, &count), samovar_token_bytes(nullptr, 0, &bytes, &count),
        samovar_complete(nullptr, "a", nullptr, nullptr), samovar_chat(nullptr, nullptr, 0, nullptr, nullptr),
        samovar_request(nullptr, "/completion", "{}", nullptr), samovar_embed(nullptr, nullptr, 0, nullptr, 0)})
    EXPECT_EQ(status, SAMOVAR_BAD_ARGUMENT);
  samovar_cancel(nullptr);
  samovar_free_cancellation(nullptr);
  samovar_free(nullptr);
}

TEST_F(Library, RefusesADeviceThatIsNotThere) {
  samovar_model* other = nullptr;
  const samovar_model_options options{.size = sizeof options, .device = "CUDA0"};
  EXPECT_EQ(samovar_load(path.c_str(), &options, &other), SAMOVAR_FAILED);
  EXPECT_THAT(samovar_last_error(), testing::HasSubstr("CUDA0"));
}

TEST_F(Library, AdviceNamesFieldsAndNoFlags) {
  const auto advises = [](samovar_status status, const std::string& field) {
    const std::string error = samovar_last_error();
    EXPECT_NE(status, SAMOVAR_OK);
    EXPECT_THAT(error, testing::HasSubstr(field));
    EXPECT_THAT(error, testing::Not(testing::ContainsRegex(" --?[a-z]|server")));
  };
  const std::string too_long = R"({"prompt": ")" + std::string(300, 'a') + R"("})";
  advises(samovar_request(model, "/v1/completions", too_long.c_str(), nullptr), "'context'");
  advises(load({.memory = 1}), "'memory'");
  const std::string broken = folder.write("broken.jinja", "{% if %}");
  advises(load({.context = 256, .chat_template_file = broken.c_str()}), "broken.jinja");
  advises(samovar_load((path + ".absent").c_str(), nullptr, &model), "does not exist");
}

TEST_F(Library, RefusesWrongValues) {
  size_t count = 0;
  const char* bytes = nullptr;
  EXPECT_TRUE(refused(samovar_tokenize(model, "a", 4, nullptr, 0, &count), "unknown bit"));
  EXPECT_TRUE(refused(samovar_token_bytes(model, -1, &bytes, &count), "0 to 259"));
  EXPECT_TRUE(refused(samovar_token_bytes(model, kAlphabetTokens, &bytes, &count), "0 to 259"));
  EXPECT_TRUE(refused(complete("ab\xC3").status, "not UTF-8 at byte 2"));
  EXPECT_TRUE(refused(complete("a", {.template_variables = "{}"}).status, "no template"));
  EXPECT_TRUE(refused(chat({{"robot", "a"}}).status, "not 'robot'"));
  EXPECT_TRUE(refused(chat({{"user", "a"}}, {.template_variables = "{"}).status, "template_variables"));
  EXPECT_TRUE(refused(chat({{"user", "a"}}, {.template_variables = "[]"}).status, "JSON object"));
  const std::array<const char*, 2> stop_texts{"", nullptr};
  EXPECT_TRUE(refused(complete("a", {.stop_texts = stop_texts.data()}).status, "'stop_texts[0]' is empty"));
  samovar_sampling sampling{.size = sizeof sampling};
  ASSERT_EQ(samovar_get_sampling(model, &sampling), SAMOVAR_OK);
  sampling.top_p = NAN;
  EXPECT_TRUE(refused(complete("a", {.sampling = &sampling}).status, "top-p"));
  EXPECT_TRUE(failed(complete(std::string(256, 'a').c_str()).status, SAMOVAR_TEXT_TOO_LONG, "257 tokens"));
  EXPECT_EQ(complete("w").text, "xyz");
}

TEST_F(Library, RefusesWhatCannotBeLoaded) {
  EXPECT_TRUE(refused(load({.key_type = "q9"}), "q9"));
  EXPECT_TRUE(refused(load({.quantize = "f16"}), "q8_0 or q4_0"));
  EXPECT_TRUE(refused(load({.pooling = "rank"}), "mean, cls or last"));
  EXPECT_TRUE(refused(load({.threads = SIZE_MAX}), "'threads'"));
  EXPECT_TRUE(refused(load({.context = SIZE_MAX}), "'context'"));
  EXPECT_TRUE(failed(load({.memory = 1}), SAMOVAR_FAILED, "memory"));
  EXPECT_TRUE(failed(load({.chat_template_file = "/no/such.jinja"}), SAMOVAR_FAILED, "/no/such.jinja"));
  path = folder.write("cut.gguf", alphabet_model().substr(0, 100'000));
  EXPECT_TRUE(failed(load({}), SAMOVAR_FAILED, "cut.gguf"));
  EXPECT_EQ(model, nullptr);
}

TEST_F(Library, WritesNothingToABufferThatIsTooSmall) {
  std::array<int32_t, 2> tokens{};
  size_t count = 0;
  EXPECT_TRUE(failed(samovar_tokenize(model, "abc", 0, tokens.data(), 2, &count), SAMOVAR_BUFFER_TOO_SMALL, "for 4"));
  EXPECT_EQ(count, 4);
  EXPECT_THAT(tokens, testing::Each(0));

  ASSERT_EQ(load({.context = 256, .pooling = "last"}), SAMOVAR_OK);
  const std::array<const char*, 2> texts{"a", nullptr};
  std::vector<float> vectors(2 * kAlphabetWidth);
  const auto embed = [&](size_t how_many, size_t room) {
    return samovar_embed(model, texts.data(), how_many, vectors.data(), room);
  };
  EXPECT_TRUE(failed(embed(1, kAlphabetWidth - 1), SAMOVAR_BUFFER_TOO_SMALL, "for 288"));
  EXPECT_TRUE(failed(embed(size_t{1} << 63, vectors.size()), SAMOVAR_BUFFER_TOO_SMALL, "'vectors'"));
  EXPECT_TRUE(refused(embed(2, vectors.size()), "'texts[1]' is NULL"));
  EXPECT_THAT(vectors, testing::Each(0));
}

TEST_F(Library, AModelEitherGeneratesOrEmbeds) {
  EXPECT_TRUE(refused(samovar_embed(model, nullptr, 0, nullptr, 0), "'pooling'"));
  ASSERT_EQ(load({.context = 256, .pooling = "last"}), SAMOVAR_OK);
  EXPECT_TRUE(refused(complete("a").status, "samovar_embed"));
  EXPECT_TRUE(refused(chat({{"user", "a"}}).status, "samovar_embed"));
}

TEST_F(Library, RefusesASizeThatWasNotSet) {
  for (const size_t size : {size_t{0}, offsetof(samovar_reply_options, pictures) - 1, SIZE_MAX}) {
    const samovar_reply_options options{.size = size};
    EXPECT_TRUE(refused(samovar_complete(model, "w", &options, nullptr), "sizeof"));
  }
  samovar_outcome outcome{};
  EXPECT_TRUE(refused(samovar_complete(model, "w", nullptr, &outcome), "'outcome'"));
}

TEST_F(Library, ServesANewerProgramUntilItSetsANewerField) {
  FromNewerHeader<samovar_reply_options> options;
  FromNewerHeader<samovar_outcome> outcome{.added = 7};
  EXPECT_EQ(samovar_complete(model, "w", &options.known, &outcome.known), SAMOVAR_OK);
  EXPECT_EQ(outcome.known.generated_tokens, 4);
  EXPECT_EQ(outcome.known.size, sizeof outcome);
  EXPECT_EQ(outcome.added, 0);
  options.added = 1;
  EXPECT_TRUE(refused(samovar_complete(model, "w", &options.known, nullptr), "Install a newer one"));
}

}  // namespace
}  // namespace samovar::test
