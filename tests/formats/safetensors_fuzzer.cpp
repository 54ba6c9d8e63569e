// The input is a safetensors file, or the index of a sharded model. An input that starts with '{' is a header up to its
// first zero byte, and gets the right length prefix, so that the fuzzer can grow and shrink it.
#include "base/sizes.h"
#include "formats/model_bytes.h"
#include "support/fuzzer.h"

namespace samovar::test {

std::vector<std::string> fuzz_seeds() {
  return {sample_safetensors(),
          R"({"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"b":{"dtype":"F16","shape":[1,2],)"
          R"("data_offsets":[4,8]},"c":{"dtype":"I64","shape":[0],"data_offsets":[8,8]}})" +
              std::string(1, '\0') + "aaaabbbb",
          R"({"metadata": {"size": 10000000000000000000000, "list": [1, 2.5, [true], "\u00e9\""], "limit": Infinity},)"
          R"( "weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})"};
}

std::vector<std::string> fuzz_words() {
  return words_in(R"("dtype": "shape": "data_offsets": "__metadata__": "weight_map": "F32" "F16" "BF16" "F8_E4M3" )"
                  R"(null true NaN -Infinity 1e999 -1 4294967296 9223372036854775808 18446744073709551615 [] {} )"
                  R"(\u0000 \ud800 ../)");
}

void fuzz(std::string_view input) {
  if (input.find(R"("weight_map")") != input.npos) {
    safetensors_shard_names(Settings::from_json("index", input));
    return;
  }
  std::string text(input);
  if (input.starts_with('{')) {
    text = counted(std::string(take_field(input)));
    text += input;
  }
  const std::vector<char> file(text.begin(), text.end());  // of the exact size, so that an overrun shows
  try {
    read_head(CheckpointFormat::hugging_face, file, 40 * kGiB);
  } catch (const Error&) {
    // It may still be a whole file.
  }
  decode_all(read_head(CheckpointFormat::hugging_face, file, file.size()));
}

}  // namespace samovar::test
