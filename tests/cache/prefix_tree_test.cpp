// Compares the prefix tree's look-ups with brute-force searches through everything that was stored.
#include "cache/prefix_tree.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace samovar::test {
namespace {

// With so few different tokens and pictures, texts often begin alike.
CacheText short_text(size_t longest, std::mt19937& random) {
  CacheText text{std::vector<TokenId>(1 + random() % longest)};
  for (size_t slot = 0; slot < text.size(); ++slot) {
    const size_t token = random() % 3;
    text.tokens[slot] = token == 0 ? kMediaToken : id_at<TokenId>(token);
    if (token == 0 && random() % 2 == 0) text.media.push_back({slot, {static_cast<char>(1 + random() % 2)}});
  }
  return text;
}

// One number for each slot.
std::vector<int> spelling_of(const CacheText& text) {
  std::vector<int> numbers;
  for (const TokenId token : text.tokens) numbers.push_back(static_cast<int>(token));
  for (const MediaStart& start : text.media) numbers[start.slot] = 10 + start.digest[0];
  return numbers;
}

size_t equal_slots(const CacheText& left, const CacheText& right) {
  const std::vector<int> spelling = spelling_of(left);
  const std::vector<int> other = spelling_of(right);
  return std::ranges::mismatch(spelling, other).in1 - spelling.begin();
}

bool begins_with(const CacheText& text, const CacheText& start) { return equal_slots(text, start) == start.size(); }

void store(PrefixTree& tree, const CacheText& text) {
  PrefixTree::Path path({});
  tree.skip_cached_prefix(path, text);
  tree.reserve(path, text.size());
  tree.extend(path, text.view().from(path.length()));
  tree.release(path);
  tree.take_copies();
}

TEST(TokenIndex, AnswersAsASearchOfEveryKeyDoes) {
  std::mt19937 random(1);
  std::vector<CacheText> keys(300);
  TokenIndex<const CacheText*> index;
  for (CacheText& key : keys) {
    key = short_text(8, random);
    index.insert(key, &key);
  }
  for (const CacheText& except : keys) {
    const CacheText text = random() % 2 == 0 ? except : short_text(10, random);
    size_t longest = 0;
    size_t extensions = 0;
    std::set<size_t, std::greater<>> prefixes;
    for (const CacheText& key : keys) {
      if (&key != &except) longest = std::max(longest, equal_slots(key, text));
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
  std::vector<CacheText> stored(3000);
  for (CacheText& text : stored) {
    text = short_text(100, random);
    store(tree, text);
  }
  for (size_t turn = 0; turn < 100; ++turn) {
    CacheText text = stored[turn];
    text.append(short_text(10, random));
    text = CacheText::copy_of(text.view().first(1 + random() % text.size()));
    PrefixTree::PrefixMatch expected;
    for (const CacheText& other : stored) {
      expected.cached = std::max(expected.cached, equal_slots(other, text));
      if (begins_with(text, other)) expected.resumable = std::max(expected.resumable, other.size());
    }
    EXPECT_EQ(tree.match_prefix({}, text).cached, expected.cached);
    EXPECT_EQ(tree.match_prefix({}, text).resumable, expected.resumable);
  }
}

TEST(PrefixTree, AFullPoolKeepsTheRecentTextsWithOrWithoutSnapshots) {
  for (const CacheShape& shape : {CacheShape(), CacheShape{.cost = {.full = 1, .state = 1}}}) {
    PrefixTree tree(1000, shape);
    const auto text = [](size_t number) { return CacheText{std::vector(10, id_at<TokenId>(number))}; };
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
