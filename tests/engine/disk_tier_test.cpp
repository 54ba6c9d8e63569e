// The engine on a fake back end and a real store.
#include <gtest/gtest.h>

#include "engine/cache_outline.h"
#include "engine/random_traffic.h"
#include "support/sanitizers.h"
#include "support/scratch_folder.h"

namespace samovar::test {
namespace {

namespace fs = std::filesystem;

struct Disk {
  explicit Disk(size_t queue_bytes = disk::kWriteQueueBytes)
      : store({.folder = scratch.path() / "cache", .queue_bytes = queue_bytes},
              disk::Secret::from_file(scratch.write("key", std::string(32, 'k'))), audit) {}

  std::vector<disk::StoredFile> entries() const {
    std::vector<disk::StoredFile> files;
    for (const fs::path& own : paths_in(scratch.path() / "cache")) {
      for (const fs::path& space : paths_in(own))
        std::ranges::move(disk::CacheFolder::entries_in(space), std::back_inserter(files));
    }
    std::ranges::sort(files, {}, &disk::StoredFile::path);
    return files;
  }

  void settle() { store.await_writes(std::chrono::steady_clock::now() + std::chrono::minutes(2)); }

  // On an engine of its own, as after a restart.
  Outcome run(Request request, const CacheShape& shape = {}) {
    FakeEngine fake(with_shape(room(1000, 60), shape));
    fake.backend->may_wait = true;
    request.disk_lease = store.lease_for({});
    return fake.engine.run(std::move(request));
  }

  size_t computed(const Tokens& prompt, const CacheShape& shape = {}) {
    return run({.prompt = prompt, .max_tokens = 0}, shape).computed_prompt_tokens;
  }

  ScratchFolder scratch;
  AuditLog audit;
  disk::Store store;
};

TEST(DiskTier, EveryRequestEqualsItsSoloRunAcrossRestartsAndDamage) {
  size_t restored = 0;
  for (unsigned seed = 0; seed < unless_sanitized(40U, 6U) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Disk disk(seed % 3 == 0 ? 1 : disk::kWriteQueueBytes);
    std::mt19937 random(seed);
    for (int start = 0; start < 3; ++start) {
      {
        RandomTraffic traffic(seed, &disk.store);
        traffic.run();
        restored += traffic.restored_tokens();
      }
      disk.settle();
      for (const disk::StoredFile& file : disk.entries()) {
        const unsigned lot = start == 1 ? random() % 10 : 9;
        if (lot == 0) fs::remove(file.path);
        if (lot == 1) fs::resize_file(file.path, random() % file.size);
      }
    }
  }
  EXPECT_GT(restored, 1000);
}

TEST(DiskTier, ReuseAfterARestartIsExactToTheToken) {
  Disk disk;
  const Tokens first = text(150, 1) + Tokens(50, TokenId{0});
  EXPECT_EQ(disk.computed(first), 200);
  EXPECT_EQ(disk.computed(first), 1);
  EXPECT_EQ(disk.computed(first + text(30, 2)), 30);
  EXPECT_EQ(disk.computed(text(150, 1) + Tokens(9, TokenId{1})), 9);
  EXPECT_EQ(disk.entries().size(), 5) << "shared pages are stored once, and a longer page replaces its start";
  EXPECT_EQ(disk.run({.prompt = first, .max_tokens = 0, .owner = {.salt = 1}}).computed_prompt_tokens, 200);
}

TEST(DiskTier, APictureIsNotEncodedAgainAfterARestart) {
  Disk disk;
  const auto ask = [&](unsigned opening, TokenId question) {
    Request request{.prompt = text(10, opening), .max_tokens = 0};
    add_picture(request, "cat", 100);
    request.prompt.insert(request.prompt.end(), 9, question);
    const Outcome outcome = disk.run(request);
    return std::pair(outcome.encoded_media, outcome.computed_prompt_tokens);
  };
  using Work = std::pair<size_t, size_t>;
  EXPECT_EQ(ask(1, TokenId{2}), Work(1, 120));
  EXPECT_EQ(ask(1, TokenId{3}), Work(0, 9));
  EXPECT_EQ(ask(2, TokenId{3}).first, 0);
}

Request with_pictures(size_t start, const std::vector<std::string>& names, size_t rows, const Tokens& question) {
  Request request{.prompt = text(start, 1), .max_tokens = 0};
  for (const std::string& name : names) add_picture(request, name, rows);
  request.prompt = request.prompt + question;
  return request;
}

TEST(DiskTier, ARestoreEndsWhereThePicturesDiffer) {
  for (const auto& [start, rows] : kPicturePlaces) {
    SCOPED_TRACE(testing::Message() << rows << " rows from slot " << start);
    Disk disk;
    const Tokens question = text(70, 2);
    disk.run(with_pictures(start, {"cat", "cat"}, rows, question));
    EXPECT_EQ(disk.run(with_pictures(start, {"dog", "cat"}, rows, question)).restored_prompt_tokens, start);
    EXPECT_EQ(disk.run(with_pictures(start, {"cat", "dog"}, rows, question)).restored_prompt_tokens, start + rows + 1);
    EXPECT_EQ(disk.run(with_pictures(start, {"cat", "cat"}, rows, question)).computed_prompt_tokens, 1);
  }
}

TEST(DiskTier, APictureIsFoundAmongManyThatFollowTheSameText) {
  Disk disk;
  const size_t count = 3 * disk::SiblingIndex::kFewNames;
  for (size_t i = 0; i < count; ++i) disk.run(with_pictures(10, {std::to_string(i)}, 20, Tokens(9, TokenId{2})));
  for (size_t i = 0; i < count; i += 7)
    EXPECT_EQ(disk.run(with_pictures(10, {std::to_string(i)}, 20, Tokens(9, TokenId{3}))).computed_prompt_tokens, 9);
}

TEST(DiskTier, AnyChangeToTheFileOfAPicturesPageIsNoticed) {
  const auto secret = disk::Secret::from_file(ScratchFolder().write("key", std::string(32, 'k')));
  const Request request = with_pictures(10, {"cat", "dog"}, 3, {});
  const CacheText page = cache_text_of(request.prompt, request.media);
  const std::string bytes(disk::EntryFile(8, page).seal(secret, "name"));
  EXPECT_EQ(disk::EntryFile::open_text(bytes, secret, "name"), page);
  EXPECT_TRUE(disk::EntryFile::open(bytes, secret, "name"));
  EXPECT_FALSE(disk::EntryFile::open(bytes, secret, "another name"));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    EXPECT_FALSE(disk::EntryFile::open(changed, secret, "name")) << "byte " << i;
    EXPECT_FALSE(disk::EntryFile::open(bytes.substr(0, i), secret, "name")) << "cut to " << i;
  }
}

TEST(DiskTier, ATextIsFoundAmongManySiblingsAlsoIfAnotherProcessWroteIt) {
  for (const CacheShape& shape : {CacheShape(), kRecurrentShape}) {
    Disk disk;
    const size_t count = 3 * disk::SiblingIndex::kFewNames;
    for (unsigned seed = 0; seed < count; ++seed) disk.computed(text(40, seed), shape);
    for (unsigned seed = 0; seed < count; seed += 7) {
      EXPECT_EQ(disk.computed(text(40, seed) + text(9, 1), shape), 9);
      Tokens edited = text(40, seed + 1);
      edited[30] = id_at<TokenId>(edited[30] == TokenId{0} ? 1 : 0);
      if (shape.needs_snapshots()) continue;
      EXPECT_EQ(disk.computed(edited), 10);
    }

    disk::Store other({.folder = disk.scratch.path() / "cache"}, disk::Secret::from_file(disk.scratch.path() / "key"),
                      disk.audit);
    {
      FakeEngine fake(with_shape(room(1000, 60), shape));
      fake.backend->may_wait = true;
      fake.engine.run({.prompt = text(40, count), .max_tokens = 0, .disk_lease = other.lease_for({})});
    }
    EXPECT_EQ(disk.computed(text(40, count) + text(9, 1), shape), 9);
  }
}

TEST(DiskTier, WindowsAndStatesGoOnFromTheLastMessageThePromptOrTheReply) {
  for (const CacheShape& shape : {kWindowShape, kRecurrentShape}) {
    Disk disk;
    const Tokens messages = text(300, 1);
    const Tokens prompt = messages + Tokens(40, TokenId{0});
    const Outcome turn = disk.run({.prompt = prompt, .max_tokens = 50, .boundaries = {100, 300}}, shape);
    EXPECT_EQ(disk.computed(prompt, shape), 1);
    EXPECT_EQ(disk.computed(messages + Tokens(20, TokenId{1}), shape), 20);
    EXPECT_EQ(disk.computed(turn.text.tokens + Tokens(20, TokenId{1}), shape), 20);
  }
}

TEST(DiskTier, WhatIsEvictedOrPreemptedIsNotComputedAgain) {
  for (const CacheShape& shape : {CacheShape(), kWindowShape, kRecurrentShape}) {
    Disk disk;
    SchedulerOptions options = room(640, 10);
    options.limits.pages += 2 * shape.resume_state_cost(640, 64);
    FakeEngine fake(with_shape(options, shape));
    fake.backend->may_wait = true;
    for (unsigned i = 0; i < 3; ++i) {
      fake.engine.submit({.prompt = Tokens{id_at<TokenId>(i)} + text(99, i),
                          .max_tokens = 500,
                          .disk_lease = disk.store.lease_for({})});
    }
    for (; !fake.engine.is_idle(); disk.settle()) fake.engine.step();
    EXPECT_GT(fake.engine.load().preemptions, 0);
    EXPECT_EQ(fake.backend->token_count, 3 * 599);
  }
}

TEST(DiskTier, RequestsThatArriveTogetherReadAPrefixOnce) {
  Disk disk;
  const Tokens prefix = text(640, 1);
  disk.computed(prefix);
  FakeEngine fake(room(1000, 60));
  fake.backend->may_wait = true;
  for (unsigned i = 0; i < 4; ++i)
    fake.engine.submit(
        {.prompt = prefix + Tokens(5, id_at<TokenId>(i)), .max_tokens = 0, .disk_lease = disk.store.lease_for({})});
  size_t restored = 0;
  for (const Outcome& outcome : fake.finish()) restored += outcome.restored_prompt_tokens;
  EXPECT_EQ(restored, 640);
  EXPECT_EQ(fake.backend->token_count, 4 * 5);
}

TEST(CacheOutline, ShowsBranchPointsAndWhatIsOnDisk) {
  Disk disk;
  const Tokens prefix = text(128, 1);
  disk.computed(prefix + Tokens(100, TokenId{0}));
  FakeEngine fake(room(1000, 60));
  for (const int token : {1, 2})
    fake.engine.run({.prompt = prefix + Tokens(3, TokenId{0}) + Tokens(7, TokenId{token}), .max_tokens = 0});
  fake.engine.run({.prompt = prefix, .max_tokens = 0, .owner = {TenantId{1}}});
  const CacheOutline outline = outline_cache(fake.engine.scheduler().tree().view({}),
                                             disk.store.existing_namespace({}).get(), {.all_without_salt = true});

  using State = CacheOutline::State;
  using Row = std::tuple<std::optional<size_t>, size_t, size_t, State, bool, TokenId>;
  std::multiset<Row> rows;
  for (const auto& branch : outline.branches)
    rows.emplace(branch.parent, branch.start, branch.token_count, branch.state, branch.is_on_disk,
                 branch.excerpt.at(0));
  EXPECT_EQ(rows, (std::multiset<Row>{{std::nullopt, 0, 128, State::shared, true, prefix[0]},
                                      {0, 128, 10, State::idle, false, TokenId{1}},
                                      {0, 128, 10, State::idle, false, TokenId{2}},
                                      {0, 128, 100, State::disk, true, TokenId{0}}}));
  EXPECT_EQ(outline.shared_pages + outline.idle_pages, 4);
}

TEST(CacheOutline, FollowsAPictureOnDiskAndShowsNoTextAfterAnotherOne) {
  Disk disk;
  const auto about = [](const std::string& name) { return with_pictures(60, {name}, 10, text(100, 2)); };
  for (const char* name : {"cat", "dog"}) disk.run(about(name));
  const Request cat = about("cat");
  const CacheOutline outline =
      outline_cache({}, disk.store.existing_namespace({}).get(), {{{0, cache_text_of(cat.prompt, cat.media)}}});
  std::multiset<std::pair<size_t, bool>> branches;
  for (const auto& branch : outline.branches) branches.emplace(branch.token_count, branch.excerpt.empty());
  EXPECT_EQ(branches, (std::multiset<std::pair<size_t, bool>>{{171, false}, {171, true}}));
}

}  // namespace
}  // namespace samovar::test
