// A model whose file changes while it is loaded. The alphabet model reads its embeddings from there.
#include "library/library_fixture.h"

namespace samovar::test {
namespace {

TEST_F(Library, FailsInPlaceOfAnsweringFromACutFileAndLoadsTheRepairedOne) {
  std::filesystem::resize_file(path, 0);
  const CollectedReply reply = complete("w");
  EXPECT_TRUE(failed(reply.status, SAMOVAR_FAILED, "alphabet.gguf has been overwritten or cut"));
  EXPECT_EQ(reply.text, "");

  folder.write("alphabet.gguf", alphabet_model());
  EXPECT_TRUE(failed(complete("w").status, SAMOVAR_FAILED, "must be loaded again"));
  ASSERT_EQ(load({.context = 256}), SAMOVAR_OK);
  EXPECT_EQ(complete("w").text, "xyz");
}

TEST_F(Library, EndsAReplyAtItsLastRightTokenWhenTheFileIsOverwritten) {
  const CollectedReply reply = complete("0", {}, [&](const std::string& text) {
    if (text == "1") folder.write("alphabet.gguf", std::string(std::filesystem::file_size(path), '?'));
    return true;
  });
  EXPECT_TRUE(failed(reply.status, SAMOVAR_FAILED, "overwritten"));
  EXPECT_EQ(reply.text, "1");
}

}  // namespace
}  // namespace samovar::test
