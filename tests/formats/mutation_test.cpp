// A damaged header gives either an Error or a usable checkpoint, and allocates little memory in both cases.
#include <algorithm>
#include <array>
#include <random>

#include "base/sizes.h"
#include "formats/model_files.h"
#include "support/allocations.h"

namespace samovar::test {
namespace {

constexpr int kRounds = 20'000;

std::string mutated(std::string file, std::mt19937_64& random) {
  constexpr std::array<uint64_t, 9> kNumbers{0, 1, 9, 255, 1 << 18, 1 << 22, 1 << 27, uint64_t{1} << 63, UINT64_MAX};
  constexpr std::array kWords{"\"", "\\", "[", "{}", ",", "-", "0", "null", "1e999", "18446744073709551615"};
  for (uint64_t changes = 1 + random() % 3; changes > 0 && !file.empty(); --changes) {
    const size_t at = random() % file.size();
    const uint64_t choice = random();
    switch (random() % 5) {
      case 0:
        file[at] = static_cast<char>(file[at] ^ 1 << choice % 8);
        break;
      case 1:
        file.replace(at, 8, raw(kNumbers.at(choice % kNumbers.size())));
        break;
      case 2:
        file.replace(at, 1, kWords.at(choice % kWords.size()));
        break;
      case 3:
        file.erase(at, 1 + choice % 8);
        break;
      default:
        file.resize(at);
    }
  }
  return file;
}

// Calls `read` on damaged copies of `valid`, each in a buffer of its exact size so that AddressSanitizer sees an
// overrun.
template <class Read>
void survive_mutations(const std::string& valid, Read read) {
  std::mt19937_64 random(1);
  int accepted = 0;
  for (int round = 0; round < kRounds; ++round) {
    const std::string text = mutated(valid, random);
    const std::vector<char> bytes(text.begin(), text.end());
    allocations.requested_bytes = 0;
    if (error_of([&] { read(std::span(bytes)); }) == "no error") ++accepted;
    ASSERT_LT(allocations.requested_bytes, kMiB) << "round " << round;
  }
  EXPECT_GT(accepted, kRounds / 1000);
  EXPECT_LT(accepted, kRounds / 2);
}

TEST(Mutations, OfAGgufFile) {
  survive_mutations(sample_gguf().bytes(),
                    [](auto bytes) { decode_all(read_head(CheckpointFormat::gguf, bytes, bytes.size())); });
}

TEST(Mutations, OfASafetensorsFile) {
  survive_mutations(sample_safetensors(),
                    [](auto bytes) { decode_all(read_head(CheckpointFormat::hugging_face, bytes, bytes.size())); });
}

// In a file of this size most wrong counts would fit.
TEST(Mutations, OfTheHeadOfALargeFile) {
  survive_mutations(sample_gguf().bytes(), [](auto bytes) { read_head(CheckpointFormat::gguf, bytes, 40 * kGiB); });
  survive_mutations(sample_safetensors(),
                    [](auto bytes) { read_head(CheckpointFormat::hugging_face, bytes, 40 * kGiB); });
}

TEST(Mutations, OfAnIndex) {
  survive_mutations(R"({"metadata": {"size": 10000000000000000000000, "list": [1, 2.5, [true], "\u00e9\""]},)"
                    R"( "weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})",
                    [](auto bytes) {
                      safetensors_shard_names(Settings::from_json("index", {bytes.data(), bytes.size()}));
                    });
}

TEST(Allocation, ALongKeyOverALongListIsRefusedBeforeItMultiplies) {
  std::string json = "{\"" + std::string(4000, 'k') + "\": [true";
  for (int i = 0; i < 100'000; ++i) json += ",true";
  json += "]}";
  allocations.requested_bytes = 0;
  EXPECT_THAT(error_of([&] { Settings::from_json("config.json", json); }), explains("keys", "download it again"));
  EXPECT_LT(allocations.requested_bytes, 128 * kMiB);
}

}  // namespace
}  // namespace samovar::test
