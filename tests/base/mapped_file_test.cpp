// What other programs may do to a file while it is mapped.
#include "base/mapped_file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "support/scratch_folder.h"

namespace samovar {
namespace {

class ChangedFile : public testing::Test {
 protected:
  static constexpr size_t kSize = 300'000;

  ChangedFile() { last_write_time(path, old_time); }

  void write_in_place(size_t offset, const std::string& text) const {
    std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(offset)) << text;
  }

  // Repeats `change` until the file system's clock has ticked, and restores the mtime each time.
  void change_keeping_the_time(const MappedFile& file, const std::function<void()>& change) const {
    while (stamp_of(path).changed_at == file.stamp().changed_at) {
      change();
      last_write_time(path, old_time);
    }
  }

  // Causes a SIGBUS in a mapping that has no guard.
  void read_beyond_an_end() const {
    const std::filesystem::path empty = folder.write("empty", "");
    const void* start = mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE, open(empty.c_str(), O_RDONLY), 0);
    std::exit(*static_cast<const volatile char*>(start));
  }

  const test::ScratchFolder folder;
  const std::filesystem::path path = folder.write("weights", std::string(kSize, 'x'));
  const std::filesystem::file_time_type old_time = last_write_time(path) - std::chrono::hours(1);
};

TEST_F(ChangedFile, ReadsAsZerosOnAnyThreadOnceItIsTruncated) {
  const MappedFile other(folder.write("other", "y"));
  const MappedFile file(path);
  resize_file(path, 0);
  const auto read = [&] { EXPECT_EQ(std::ranges::count(file.bytes(), std::byte{0}), kSize); };
  std::thread reader(read);
  read();
  reader.join();
  EXPECT_TRUE(file.has_lost_bytes() && file.is_overwritten());
  EXPECT_FALSE(other.is_overwritten());
  EXPECT_EQ(other.bytes()[0], std::byte{'y'});
}

TEST_F(ChangedFile, CountsAsOverwrittenAfterOneByteAndStaysSo) {
  const MappedFile file(path);
  EXPECT_FALSE(file.is_overwritten());
  write_in_place(kSize - 1, "y");
  EXPECT_TRUE(file.is_overwritten());
  last_write_time(path, old_time);
  EXPECT_TRUE(file.is_overwritten());
}

TEST_F(ChangedFile, CountsAsOverwrittenAfterOneByteThoughItsTimeIsPutBack) {
  const MappedFile file(path);
  std::optional<MappedFile>(std::in_place, path).reset();  // closing a second mapping must not end the first's watch
  change_keeping_the_time(file, [&] { write_in_place(1, "y"); });
  rename(path, folder.path() / "moved");
  EXPECT_TRUE(file.is_overwritten());
  EXPECT_FALSE(MappedFile(folder.path() / "moved").is_overwritten());
}

TEST_F(ChangedFile, CountsAsOverwrittenThroughAMappingThoughItsTimeIsPutBack) {
  const MappedFile asked_early(path);
  const MappedFile asked_late(path);
  {
    const OpenFile writer(path, O_RDWR);
    void* start = mmap(nullptr, kSize, PROT_WRITE, MAP_SHARED, writer.descriptor(), 0);
    change_keeping_the_time(asked_early, [&] { *static_cast<char*>(start) = 'y'; });
    EXPECT_TRUE(asked_early.is_overwritten());
    munmap(start, kSize);
  }
  EXPECT_TRUE(asked_late.is_overwritten());
}

TEST_F(ChangedFile, DoesNotCountAsOverwrittenAfterRenameChmodOrReplacement) {
  const MappedFile file(path);
  permissions(path, std::filesystem::perms::owner_read);
  EXPECT_FALSE(file.is_overwritten());
  rename(path, folder.path() / "moved");
  EXPECT_FALSE(file.is_overwritten());
  rename(folder.write("successor", "y"), folder.path() / "moved");
  EXPECT_FALSE(file.is_overwritten());
  EXPECT_EQ(std::ranges::count(file.bytes(), std::byte{'x'}), kSize);
}

TEST_F(ChangedFile, IsNotBeingWrittenOnceItsWriterHasClosedIt) { EXPECT_FALSE(MappedFile(path).is_being_written()); }

TEST_F(ChangedFile, LeavesOtherFaultsToTheProgramsOwnHandler) {
  const auto fault_beside_a_guard = [&](void (*handler)(int)) {
    std::signal(SIGBUS, handler);
    const MappedFile file(path);
    read_beyond_an_end();
  };
  EXPECT_EXIT(fault_beside_a_guard([](int) { std::_Exit(7); }), testing::ExitedWithCode(7), "");
  EXPECT_EXIT(fault_beside_a_guard(SIG_DFL), testing::KilledBySignal(SIGBUS), "");
}

TEST_F(ChangedFile, LeavesNoHandlerBehind) {
  const auto handler = [] {
    struct sigaction action {};
    sigaction(SIGBUS, nullptr, &action);
    return action.sa_handler;
  };
  const auto before = handler();
  EXPECT_EQ(MappedFile(path).bytes().size(), kSize);
  EXPECT_EQ(handler(), before);
}

}  // namespace
}  // namespace samovar
