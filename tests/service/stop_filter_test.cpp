#include "service/stop_filter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace samovar::test {
namespace {

TEST(StopFilter, HoldsBackHalfCharactersAndBeginningsOfStopTexts) {
  StopFilter text({"\nUser:"});
  EXPECT_EQ(text.push("caf\xC3"), "caf");
  EXPECT_EQ(text.push("\xA9\nU"), "é");
  EXPECT_EQ(text.push("h\nUse"), "\nUh");
  EXPECT_FALSE(text.stopped());
  EXPECT_EQ(text.push("r: more"), "");
  EXPECT_TRUE(text.stopped());
  EXPECT_EQ(text.finish(), "");
}

TEST(StopFilter, EndsAtTheFirstStopTextHoweverTheTokensAreCut) {
  std::mt19937 random(1);
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "aab"[random() % 3];
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const std::vector stops{letters(3 + random() % 6), letters(3 + random() % 6)};
    StopFilter text(stops);
    std::string all;
    std::string shown;
    size_t first = std::string::npos;
    while (first == std::string::npos && all.size() < 100) {
      const std::string token = letters(random() % 4);
      shown += text.push(token);
      all += token;
      first = std::min(all.find(stops[0]), all.find(stops[1]));
      ASSERT_EQ(text.stopped(), first != std::string::npos);
    }
    EXPECT_EQ(shown + text.finish(), all.substr(0, first));
  }
}

TEST(StopFilter, ReturnsHeldBackTextAtTheEnd) {
  StopFilter text({"END"});
  EXPECT_EQ(text.push("the EN\xE2"), "the ");
  EXPECT_EQ(text.finish(), "EN\uFFFD");
}

}  // namespace
}  // namespace samovar::test
