// Compares the prefix tree's look-ups with brute-force searches through everything that was stored.
#include "cache/prefix_tree.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace samovar::test {
namespace {

using Tokens = std::vector<TokenId>;

// With so few different tokens, texts often begin alike.
Tokens short_text(size_t longest, std::mt19937& random) {
  Tokens tokens(1 + random() % longest);
  for (TokenId& token : tokens) token = id_at<TokenId>(random() % 3);
  return tokens;
}

bool begins_with(const Tokens& text, const Tokens& start) { return common_length(text, start) == start.size(); }

void store(PrefixTree& tree, const Tokens& tokens) {
  PrefixTree::Path path({});
  tree.skip_cached_prefix(path, tokens);
  tree.reserve(path, tokens.size());
  tree.extend(path, std::span(tokens).subspan(path.length()));
  tree.release(path);
  tree.take_copies();
}

TEST(TokenIndex, AnswersAsASearchOfEveryKeyDoes) {
  std::mt19937 random(1);
  std::vector<Tokens> keys(300);
  TokenIndex<const Tokens*> index;
  for (Tokens& key : keys) {
    key = short_text(8, random);
    index.insert(key, &key);
  }
  for (const Tokens& except : keys) {
    const Tokens text = random() % 2 == 0 ? except : short_text(10, random);
    size_t longest = 0;
    size_t extensions = 0;
    std::set<size_t, std::greater<>> prefixes;
    for (const Tokens& key : keys) {
      if (&key != &except) longest = std::max(longest, common_length(key, text));
      if (begins_with(key, text)) ++extensions;
      if (begins_with(text, key)) prefixes.insert(key.size());
    }
    EXPECT_EQ(index.closest_to(text, &except).length, longest);
    EXPECT_EQ(index.extensions_of(text).size(), extensions);
    std::vector<size_t> found;
    for (const auto& prefix : index.prefixes_of(text)) found.push_back(prefix.value->size());
    EXPECT_EQ(found, std::vector(prefixes.begin(), prefixes.end()));
  }
}

TEST(PrefixTree, FindsTheLongestPrefixAndSnapshotAmongThousandsOfSiblings) {
  std::mt19937 random(2);
  PrefixTree tree(20000, {.cost = {.full = 1, .state = 1}});
  std::vector<Tokens> stored(3000);
  for (Tokens& text : stored) {
    text = short_text(100, random);
    store(tree, text);
  }
  for (size_t turn = 0; turn < 100; ++turn) {
    Tokens text = stored[turn];
    text.resize(1 + random() % 110);
    PrefixTree::PrefixMatch expected;
    for (const Tokens& other : stored) {
      expected.cached = std::max(expected.cached, common_length(other, text));
      if (begins_with(text, other)) expected.resumable = std::max(expected.resumable, other.size());
    }
    EXPECT_EQ(tree.match_prefix({}, text).cached, expected.cached);
    EXPECT_EQ(tree.match_prefix({}, text).resumable, expected.resumable);
  }
}

TEST(PrefixTree, AFullPoolKeepsTheRecentTextsWithOrWithoutSnapshots) {
  for (const CacheShape& shape : {CacheShape(), CacheShape{.cost = {.full = 1, .state = 1}}}) {
    PrefixTree tree(1000, shape);
    const auto text = [](size_t number) { return Tokens(10, id_at<TokenId>(number)); };
    for (size_t number = 0; number < 3000; ++number) store(tree, text(number));
    for (size_t number = 0; number < 200; ++number) {
      EXPECT_EQ(tree.match_prefix({}, text(number)).cached, 0);
      EXPECT_EQ(tree.match_prefix({}, text(2999 - number)).resumable, 10);
    }
    EXPECT_EQ(tree.available(), 1000);
  }
}

}  // namespace
}  // namespace samovar::test
