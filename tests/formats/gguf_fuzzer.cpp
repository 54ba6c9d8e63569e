// The input is a GGUF file: the start of a large one, and then a whole one.
#include "base/sizes.h"
#include "formats/model_bytes.h"
#include "support/fuzzer.h"

namespace samovar::test {

std::vector<std::string> fuzz_seeds() {
  std::vector seeds{sample_gguf().bytes(), GgufFile{.version = 2}.bytes()};
  for (const uint32_t type : {0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 30}) {
    const GgufFile file{.values = {counted("split.count") + raw(kU16, uint16_t{1})},
                        .tensors = {gguf_tensor("row", {type < 2 || type == 30 ? 4U : 256U}, type, 0)},
                        .data = std::string(288, 'w')};
    seeds.push_back(file.bytes());
  }
  return seeds;
}

std::vector<std::string> fuzz_words() {
  std::vector<std::string> words;
  for (const char* key : {"general.alignment", "split.no", "split.count", "split.tensors.count"}) {
    words.push_back(counted(key));
  }
  for (uint32_t type = 0; type <= 12; ++type) words.push_back(raw(type));
  for (const int bit : {5, 8, 31, 32, 62, 63}) words.push_back(raw(uint64_t{1} << bit));
  words.push_back(raw(UINT64_MAX));
  return words;
}

void fuzz(std::string_view input) {
  try {
    read_head(CheckpointFormat::gguf, input, 40 * kGiB);
  } catch (const Error&) {
    // It may still be a whole file.
  }
  decode_all(read_head(CheckpointFormat::gguf, input, input.size()));
}

}  // namespace samovar::test
