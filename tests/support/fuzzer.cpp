// libFuzzer's two entry points.
#include "support/fuzzer.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>

#include "base/log.h"

namespace samovar::test {
namespace {

constexpr size_t kLongestWord = 64;

void write_start(const std::filesystem::path& folder) {
  std::filesystem::remove_all(folder / "seeds");
  std::filesystem::create_directories(folder / "seeds");
  size_t count = 0;
  for (const std::string& seed : fuzz_seeds()) {
    fuzz(seed);
    std::ofstream(folder / "seeds" / std::to_string(count++), std::ios::binary) << seed;
  }
  std::ofstream dictionary(folder / "dictionary");
  for (const std::string& word : fuzz_words()) {
    if (word.empty() || word.size() > kLongestWord) continue;
    dictionary << '"';
    for (const char byte : word) dictionary << fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    dictionary << "\"\n";
  }
}

}  // namespace

std::string_view take_field(std::string_view& input, char separator) {
  const std::string_view field = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(field.size() + 1, input.size()));
  return field;
}

std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) words.emplace_back(take_field(text, ' '));
  return words;
}

}  // namespace samovar::test

// libFuzzer ignores the arguments that begin with two dashes.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  constexpr std::string_view kStart = "--start=";
  samovar::set_log_level(samovar::LogLevel::error);
  for (const std::string_view argument : std::span(*arguments, *count)) {
    if (argument.starts_with(kStart)) samovar::test::write_start(argument.substr(kStart.size()));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    samovar::test::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const samovar::Error&) {
    // An Error is the expected result of bad input.
  }
  return 0;
}
