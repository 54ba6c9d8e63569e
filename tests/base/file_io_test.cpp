// Write-then-rename, as private files, downloads and the converter use it.
#include "base/file_io.h"

#include <fcntl.h>

#include "base/private_files.h"
#include "base/text_file.h"
#include "support/files.h"

namespace samovar {
namespace {

class AtomicWrite : public testing::Test {
 protected:
  OpenFile open_temporary() const { return {temporary, O_WRONLY | O_CREAT}; }

  const test::ScratchFolder folder;
  const std::filesystem::path temporary = folder.path() / "temporary";
  const std::filesystem::path destination = folder.write("destination", "old");
};

TEST_F(AtomicWrite, ReplacesTheDestinationOnlyAtCommit) {
  AtomicFile file(open_temporary());
  file.write("new");
  EXPECT_EQ(read_text_file(destination), "old");
  file.commit(destination, {.is_durable = true});
  EXPECT_EQ(read_text_file(destination), "new");
  EXPECT_THAT(paths_in(folder.path()), testing::ElementsAre(destination));
}

TEST_F(AtomicWrite, LeavesNothingIfItIsCancelledOrMayNotReplace) {
  const auto cancel = [](const std::filesystem::path& /*temporary*/) { fail("Cancelled."); };
  EXPECT_THROW(write_private_file(destination, "new", {.before_rename = cancel}), Error);
  write_private_file(destination, "new", {.replaces = false});
  EXPECT_EQ(read_text_file(destination), "old");
  EXPECT_THAT(paths_in(folder.path()), testing::ElementsAre(destination));
}

TEST_F(AtomicWrite, MakesAPrivateFileReadableOnlyByItsOwner) {
  write_private_file(folder.path() / "key", "secret", {.replaces = false});
  EXPECT_EQ(status(folder.path() / "key").permissions(),
            std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  EXPECT_EQ(paths_in(folder.path()).size(), 2U);
}

TEST_F(AtomicWrite, ResumesAKeptFileAndToleratesASecondWriterOfTheSameBytes) {
  AtomicFile(open_temporary(), AtomicFile::IfUnfinished::keep).write("sa");
  AtomicFile first(open_temporary(), AtomicFile::IfUnfinished::keep);
  const AtomicFile second(open_temporary(), AtomicFile::IfUnfinished::keep);
  second.write("mo");
  EXPECT_EQ(first.position(), 2U);
  first.write("movar");
  first.commit(destination, {});
  EXPECT_EQ(read_text_file(destination), "samovar");
}

TEST_F(AtomicWrite, ReportsAFailureInTheCallersWords) {
  const auto explain = [](const std::filesystem::path& path, int cause) { fail("{} {}", path.string(), cause); };
  AtomicFile file(OpenFile(temporary, O_WRONLY | O_CREAT, 0666, explain));
  const std::filesystem::path nowhere = folder.path() / "absent/file";
  EXPECT_EQ(test::error_of([&] { file.commit(nowhere, {}); }), fmt::format("{} {}", nowhere.string(), ENOENT));
}

}  // namespace
}  // namespace samovar
