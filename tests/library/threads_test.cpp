// Cancelling, callbacks that misbehave, and one model on several threads.
#include <latch>
#include <memory>
#include <stdexcept>
#include <thread>

#include "library/library_fixture.h"

namespace samovar::test {
namespace {

auto new_cancellation() {
  samovar_cancellation* made = nullptr;
  EXPECT_EQ(samovar_new_cancellation(&made), SAMOVAR_OK);
  return std::unique_ptr<samovar_cancellation, void (*)(samovar_cancellation*)>(made, samovar_free_cancellation);
}

TEST_F(Library, ACallbackCancelsAndIsNotCalledAgain) {
  const CollectedReply reply = complete("0", {}, [](const std::string& text) { return text != "123"; });
  EXPECT_EQ(reply.status, SAMOVAR_OK);
  EXPECT_EQ(reply.text, "123");
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_CANCELLATION);
  EXPECT_EQ(complete("w").text, "xyz");
}

TEST_F(Library, AnotherThreadCancelsAReplyThatWouldGoOn) {
  const auto cancellation = new_cancellation();
  const CollectedReply reply = complete("0", {.cancellation = cancellation.get()}, [&](const std::string& text) {
    if (text == "12") std::thread(samovar_cancel, cancellation.get()).join();
    return true;
  });
  EXPECT_EQ(reply.text, "12");
  EXPECT_EQ(reply.outcome.generated_tokens, 2);
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_CANCELLATION);
}

TEST_F(Library, ACancellationThatCameFirstIsNotLostAndEndsNoOtherReply) {
  const auto cancellation = new_cancellation();
  samovar_cancel(cancellation.get());
  const CollectedReply reply = complete("0", {.cancellation = cancellation.get()});
  EXPECT_EQ(reply.outcome.ending, SAMOVAR_ENDED_BY_CANCELLATION);
  EXPECT_EQ(reply.outcome.generated_tokens, 0);
  EXPECT_EQ(reply.outcome.cached_tokens, 0);
  EXPECT_EQ(complete("w").text, "xyz");
}

TEST_F(Library, WhatACallbackThrowsBecomesAStatus) {
  const auto throwing = [&](const auto& thrown) {
    return complete("0", {}, [&](const std::string&) -> bool { throw thrown; }).status;
  };
  EXPECT_TRUE(failed(throwing(std::runtime_error("mine")), SAMOVAR_FAILED, "mine"));
  EXPECT_TRUE(failed(throwing(7), SAMOVAR_FAILED, "callback threw"));
  EXPECT_TRUE(failed(throwing(std::bad_alloc()), SAMOVAR_OUT_OF_MEMORY, "out of memory"));
  EXPECT_EQ(complete("w").text, "xyz");
}

TEST_F(Library, ACallbackMayAskTheSameModel) {
  ASSERT_EQ(load({.context = 256, .parallel = 1}), SAMOVAR_OK);
  std::string inner;
  const CollectedReply outer = complete("s", {}, [&](const std::string& text) {
    if (text == "t") inner = complete("0", {.max_tokens = 4}).text;
    return true;
  });
  EXPECT_EQ(outer.text, "tuvwxyz");
  EXPECT_EQ(inner, "1234");
}

// Every callback blocks until all replies have begun, so this hangs if a blocked callback holds up the engine.
TEST_F(Library, ThreadsShareAModelAndEachGetsItsOwnReply) {
  ASSERT_EQ(load({.context = 256, .threads = 2, .parallel = 3}), SAMOVAR_OK);
  constexpr int kThreads = 6;
  std::latch all_have_begun(kThreads);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      const std::string alphabet = "abcdefghijklmnopqrstuvwxyz";
      const std::thread::id caller = std::this_thread::get_id();
      bool has_begun = false;
      const CollectedReply reply = complete(alphabet.substr(i, 1).c_str(), {}, [&](const std::string&) {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        if (!std::exchange(has_begun, true)) all_have_begun.arrive_and_wait();
        return true;
      });
      EXPECT_EQ(reply.text, alphabet.substr(i + 1));
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(Library, EachThreadHasItsOwnLastError) {
  EXPECT_TRUE(refused(complete(nullptr).status, "'prompt'"));
  std::thread([] {
    EXPECT_STREQ(samovar_last_error(), "");
    EXPECT_TRUE(refused(samovar_set_log_level(9), "level"));
  }).join();
  EXPECT_THAT(samovar_last_error(), testing::HasSubstr("'prompt'"));
}

}  // namespace
}  // namespace samovar::test
