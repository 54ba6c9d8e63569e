#include <unistd.h>

#include <array>

#include "base/base64.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/sizes.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "support/files.h"

namespace samovar {
namespace {

using namespace std::string_literals;

std::string streamed(std::string_view bytes, size_t step) {
  Utf8Stream stream;
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += step) text += stream.push(bytes.substr(at, step));
  return text + stream.finish();
}

TEST(Utf8, EveryCharacterIsWrittenAndReadBack) {
  for (char32_t code = 0; code <= 0x110000; ++code) {
    std::string text;
    append_utf8(text, code);
    const bool exists = code < 0xD800 || (code > 0xDFFF && code < 0x110000);
    const Utf8Character read = first_character(text);
    ASSERT_TRUE(read.state == Utf8Character::State::whole && read.size == text.size()) << uint32_t{code};
    ASSERT_EQ(read.code, exists ? code : kReplacementCharacter);
  }
}

TEST(Utf8, WritesWhatTheCompilerDoesAtEachLength) {
  std::string text;
  for (const char32_t code : std::u32string(U"\x7F\u0080\u07FF\u0800\uFFFF\U00010000\U0010FFFF")) {
    append_utf8(text, code);
  }
  EXPECT_EQ(text, "\x7F\u0080\u07FF\u0800\uFFFF\U00010000\U0010FFFF");
}

TEST(Utf8Stream, HoldsACharacterBackUntilItsLastByte) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x8D"), "");
  EXPECT_EQ(stream.push("\xB5z\xC3"), "🍵z");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.push("é"), "é");
  EXPECT_EQ(stream.finish(), "");
}

// The expected texts are what Python's bytes.decode(errors="replace") gives, with ? for U+FFFD.
TEST(Utf8Stream, ReplacesBrokenBytesAsPythonDoesHoweverTheyArrive) {
  const std::pair<std::string, std::string> cases[]{
      {"\xC0\xAF\xE0\x80\xBF\xF0\x81\x82z", "????????z"},  // overlong
      {"\xED\xA0\x80\xED\xBF\xBF\xED\xAFz", "????????z"},  // surrogates
      {"\xF4\x91\x92\x93\xFFy\x80\xBFz", "?????y??z"},     // beyond Unicode, and stray bytes
      {"\xE1\x80\xE2\xF0\x91\x92\xF1\xBFz", "????z"},      // cut off
      {"é茶🍵\xF0\x9F\x8D", "é茶🍵?"},
  };
  for (const auto& [bytes, pattern] : cases) {
    std::string expected;
    for (const char c : pattern) expected += c == '?' ? "\uFFFD" : std::string(1, c);
    for (size_t step = 1; step <= bytes.size(); ++step) EXPECT_EQ(streamed(bytes, step), expected) << step;
  }
}

std::string read_back(std::string_view bytes) { return read_text_file(test::ScratchFolder().write("text", bytes)); }

TEST(TextFile, KeepsAllButTheByteOrderMark) {
  for (const std::string& text : {""s, "a\r\nb\n\0\xFF"s, std::string(200'000, 'x')}) {
    EXPECT_EQ(read_back(text), text);
    EXPECT_EQ(read_back("\uFEFF" + text), text);
  }
}

TEST(TextFile, ConvertsUtf16OfEitherOrder) {
  EXPECT_EQ(read_back("\xFF\xFE\xE9\0\x3C\xD8\x75\xDF\r\0\n\0"s), "é🍵\r\n");
  EXPECT_EQ(read_back("\xFE\xFF\0\xE9\xD8\x3C\xDF\x75\0\r\0\n"s), "é🍵\r\n");
  EXPECT_EQ(read_back("\xFF\xFE"), "");
  EXPECT_EQ(read_back("\xFF\xFE\x36\x83\x36\x83"), "茶茶");
}

TEST(TextFile, RefusesBrokenUtf16) {
  // A lone surrogate, and what `echo >>` appends to a file that PowerShell began.
  for (const std::string& bytes : {"\xFF\xFEz\0\x3C\xD8z\0"s, "\xFF\xFEz\0\n"s}) {
    EXPECT_THAT(test::error_of([&] { read_back(bytes); }),
                testing::HasSubstr("UTF-16, but is something else from byte 4 on"));
  }
}

TEST(TextFile, PlainTextHasOneKindOfLineEnd) {
  const test::ScratchFolder folder;
  EXPECT_EQ(read_plain_text(folder.write("text", "\uFEFFa\r\n\r\nb\r\rc\n\nd\r\n")), "a\n\nb\n\nc\n\nd\n");
}

TEST(TextFile, ReadsAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], "tea", 3), 3);
  close(ends[1]);
  EXPECT_EQ(read_text_file(fmt::format("/dev/fd/{}", ends[0])), "tea");
  close(ends[0]);
}

TEST(TextFile, SaysWhyItCannotBeRead) {
  const test::ScratchFolder folder;
  EXPECT_THAT(test::error_of([&] { read_text_file(folder.path() / "absent"); }),
              testing::HasSubstr("absent: No such file"));
  EXPECT_THAT(test::error_of([&] { read_text_file(folder.path()); }), testing::HasSubstr("Is a directory"));
}

TEST(Base64, MatchesTheExamplesOfRfc4648) {
  const std::array texts{"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
  for (size_t size = 0; size < texts.size(); ++size) {
    EXPECT_EQ(base64_encoded(std::string("foobar", size)), texts.at(size));
    EXPECT_EQ(base64_decoded(texts.at(size)), std::string("foobar", size));
  }
}

TEST(Base64, IgnoresWhiteSpace) {
  for (const char* text : {" Zm9vYg==", "Zm9vYg==\r\n", "Zm9v\nYg=\n="})
    EXPECT_EQ(base64_decoded(text), "foob") << text;
}

TEST(Base64, RefusesBadPaddingAndOtherCharacters) {
  for (const std::string& text : {"Zg"s, "Zg="s, "Zh=="s, "===="s, "Zg==Zg=="s, "-_-_"s, "Zmé"s, "Zm\0\x39v"s}) {
    EXPECT_EQ(base64_decoded(text), std::nullopt) << text;
  }
}

TEST(Log, ControlCharactersAreEscaped) { EXPECT_EQ(escape_controls("é\n\x1B[\x7F"), R"(é\x0A\x1B[\x7F)"); }

TEST(Sizes, AreFormattedInBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes(90 * kMiB), "90.0 MiB");
  EXPECT_EQ(format_bytes(1280 * kMiB), "1.25 GiB");
}

// The first is FIPS 180's example; the second is what `git hash-object` prints.
TEST(Hasher, MatchesPublishedDigests) {
  Hasher sha256 = Hasher::sha256();
  sha256.add("a");
  sha256.add("bc");
  EXPECT_EQ(sha256.hex_digest(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  Hasher git = Hasher::git_blob_sha1(6);
  git.add("hello\n");
  EXPECT_EQ(git.hex_digest(), "ce013625030ba8dba906f756967f9e9ca394464a");
}

}  // namespace
}  // namespace samovar
