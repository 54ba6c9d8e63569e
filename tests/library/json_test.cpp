// samovar_request: what it refuses, what it reports, and how it ends. tests/service compares its replies with the
// server's.
#include "library/library_fixture.h"

namespace samovar::test {
namespace {

struct JsonReply {
  samovar_status status = SAMOVAR_FAILED;
  std::vector<std::string> events;
  std::vector<std::string> notices;
  size_t max_events = SIZE_MAX;
};

JsonReply ask_in_json(samovar_model* model, const char* route, const std::string& json, size_t max_events = SIZE_MAX) {
  JsonReply reply{.max_events = max_events};
  const samovar_request_options options{.size = sizeof options,
                                        .on_event =
                                            [](void* data, const char* text, size_t count) {
                                              auto& collected = *static_cast<JsonReply*>(data);
                                              collected.events.emplace_back(text, count);
                                              return collected.events.size() < collected.max_events ? 0 : 1;
                                            },
                                        .on_notice =
                                            [](void* data, const char* text, size_t count) {
                                              static_cast<JsonReply*>(data)->notices.emplace_back(text, count);
                                              return 0;
                                            },
                                        .user_data = &reply};
  reply.status = samovar_request(model, route, json.c_str(), &options);
  return reply;
}

TEST_F(Library, AJsonRequestThatDoesNotStreamGivesOneEventAndNamesWhatItLeftOut) {
  const JsonReply reply =
      ask_in_json(model, "/v1/completions", R"({"prompt": "w", "pre_encode": true, "colour": "red"})");
  EXPECT_EQ(reply.status, SAMOVAR_OK);
  EXPECT_THAT(reply.events, testing::ElementsAre(testing::HasSubstr(R"("text":"xyz")")));
  EXPECT_THAT(reply.notices, testing::ElementsAre("Samovar-Unknown-Fields: colour"));
  EXPECT_EQ(samovar_request(model, "/v1/completions", R"({"prompt": "w"})", nullptr), SAMOVAR_OK);
}

TEST_F(Library, ACallbackEndsAJsonStreamAndGetsNoFurtherEvent) {
  const JsonReply reply = ask_in_json(model, "/v1/completions", R"({"prompt": "0", "stream": true})", 2);
  EXPECT_EQ(reply.status, SAMOVAR_OK);
  EXPECT_THAT(reply.events,
              testing::ElementsAre(testing::HasSubstr(R"("text":"1")"), testing::HasSubstr(R"("text":"2")")));
  EXPECT_EQ(complete("w").text, "xyz");
}

TEST_F(Library, ABadJsonRequestIsAStatusAndNoEvent) {
  const auto status_of = [&](const char* route, const std::string& json) {
    const JsonReply reply = ask_in_json(model, route, json);
    EXPECT_THAT(reply.events, testing::IsEmpty());
    return reply.status;
  };
  const char* chat_route = "/v1/chat/completions";
  EXPECT_TRUE(refused(status_of(nullptr, "{}"), "'route' is NULL"));
  EXPECT_TRUE(refused(status_of("/v1/embeddings", "{}"), "this model serves /v1/chat/completions"));
  EXPECT_TRUE(refused(status_of(chat_route, "{"), "'json'"));
  EXPECT_TRUE(refused(status_of(chat_route, "[]"), "object"));
  EXPECT_TRUE(refused(status_of(chat_route, "{}"), "'messages'"));
  EXPECT_TRUE(refused(status_of("/completion", R"({"prompt": "a", "top_p": "x"})"), "'top_p'"));
  const std::string picture =
      R"({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}]})";
  EXPECT_TRUE(refused(status_of(chat_route, picture), "does not support image"));
  const std::string too_long = R"({"prompt": ")" + std::string(300, 'a') + R"("})";
  EXPECT_TRUE(failed(status_of("/v1/completions", too_long), SAMOVAR_TEXT_TOO_LONG, "301 tokens"));
}

}  // namespace
}  // namespace samovar::test
