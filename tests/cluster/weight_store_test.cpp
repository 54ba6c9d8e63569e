// The folder in which a rank keeps the weights that it has been sent.
#include "cluster/weight_store.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/private_files.h"
#include "base/sha256.h"
#include "support/scratch_folder.h"

namespace samovar::test {
namespace {

namespace fs = std::filesystem;

class WeightStoreTest : public testing::Test {
 protected:
  static std::string content(char letter) { return std::string(100, letter); }
  fs::path path_of(char letter) const { return folder.path() / (sha256_of(content(letter)) + ".weights"); }

  // Each letter stands for an entry of 100 such bytes. Loads them, and returns the letters that the store was missing.
  std::string load(const std::string& letters, std::optional<std::string> sent_instead = {}) const {
    std::vector<cluster::StoreEntry> entries;
    for (const char letter : letters) entries.push_back({sha256_of(content(letter)), 100});
    cluster::WeightStore store({folder.path(), 300}, entries);
    std::string asked;
    for (const size_t i : store.missing()) asked += letters[i];
    std::string portion;
    size_t next = 0;
    const auto files = std::move(store).complete([&] {
      portion = sent_instead.value_or(content(asked.at(next++)));
      return std::as_bytes(std::span(portion));
    });
    for (size_t i = 0; i < letters.size(); ++i) EXPECT_EQ(files[i]->bytes().back(), static_cast<std::byte>(letters[i]));
    return asked;
  }

  ScratchFolder folder;
};

TEST_F(WeightStoreTest, AsksOnlyForWhatIsMissingOrDamaged) {
  EXPECT_EQ(load("ab"), "ab");
  EXPECT_EQ(load("abc"), "c");
  write_private_file(path_of('a'), content('x'));
  write_private_file(path_of('c'), "c");
  EXPECT_EQ(load("abc"), "ac");
  EXPECT_EQ(load("abc"), "");
}

TEST_F(WeightStoreTest, EvictsTheLeastRecentlyUsedBundlesToKeepItsSize) {
  load("abc");
  for (const char letter : {'a', 'b', 'c'})
    last_write_time(path_of(letter), fs::file_time_type::clock::now() - std::chrono::hours('z' - letter));
  load("a");
  write_private_file(folder.path() / "notes.weights", content('n'));
  write_private_file(temporary_name_beside(path_of('d')), "left by a killed process");
  load("d");
  EXPECT_THAT(paths_in(folder.path()),
              testing::UnorderedElementsAre(path_of('a'), path_of('c'), path_of('d'), folder.path() / "notes.weights"));
  EXPECT_THAT([&] { load("abcd"); }, testing::ThrowsMessage<Error>(testing::HasSubstr("--weights-disk")));
}

TEST_F(WeightStoreTest, TakesNothingButWhatItWasOpenedFor) {
  for (const std::string& other : {content('x'), content('a') + 'a', std::string()}) {
    EXPECT_THROW(load("a", other), Error);
    EXPECT_THAT(paths_in(folder.path()), testing::IsEmpty());
  }
  EXPECT_THROW(cluster::WeightStore({folder.path()}, {{"../elsewhere", 1}}), Error);
}

}  // namespace
}  // namespace samovar::test
