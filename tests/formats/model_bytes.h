// Model files written byte by byte, so that a test can get any one field wrong.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.h"

namespace samovar::test {

// GGUF's numbers for the types of values and of tensors.
enum GgufValue : uint32_t { kU8 = 0, kU16 = 2, kU32 = 4, kF32 = 6, kBool = 7, kText = 8, kList = 9 };
enum GgufTensor : uint32_t { kTensorF32 = 0, kTensorQ8 = 8, kTensorQ4K = 12, kTensorQ8K = 15, kTensorQ2 = 42 };

// The numbers' raw bytes, concatenated.
template <class... Numbers>
std::string raw(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

// A string with a 64-bit length prefix, as in GGUF strings and the safetensors header.
inline std::string counted(const std::string& text) { return raw(uint64_t{text.size()}) + text; }

inline std::string gguf_tensor(const std::string& name, const std::vector<uint64_t>& columns_first, uint32_t type,
                               uint64_t offset) {
  std::string entry = counted(name) + raw(static_cast<uint32_t>(columns_first.size()));
  for (const uint64_t extent : columns_first) entry += raw(extent);
  return entry + raw(type, offset);
}

struct GgufFile {
  uint32_t version = 3;
  std::vector<std::string> values;
  std::vector<std::string> tensors;
  std::string data;

  std::string bytes() const {
    std::string file = "GGUF" + raw(version, uint64_t{tensors.size()}, uint64_t{values.size()});
    for (const std::string& value : values) file += value;
    for (const std::string& tensor : tensors) file += tensor;
    return file + std::string(-file.size() % 32, '\0') + data;
  }
};

// Each kind of value, and tensors of a float type, a block type and an unsupported type.
inline GgufFile sample_gguf() {
  return {.values = {counted("general.architecture") + raw(kText) + counted("llama"),
                     counted("general.alignment") + raw(kU32, 32U), counted("epsilon") + raw(kF32, 0.5F),
                     counted("causal") + raw(kBool, true),
                     counted("tokens") + raw(kList, kText, uint64_t{2}) + counted("a") + counted("bc"),
                     counted("scores") + raw(kList, kF32, uint64_t{2}, 1.0F, 2.0F),
                     counted("nested") + raw(kList, kList, uint64_t{1}, kU8, uint64_t{1}, uint8_t{7})},
          .tensors = {gguf_tensor("norm", {8}, kTensorF32, 0), gguf_tensor("other", {256}, kTensorQ8K, 32),
                      gguf_tensor("matrix", {32, 2}, kTensorQ8, 192)},
          .data = std::string(192, 'n') + std::string(68, 'm')};
}

inline std::string sample_safetensors() {
  return counted(R"({"__metadata__":{"format":"pt"},"matrix":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},)"
                 R"("mask":{"dtype":"BOOL","shape":[4],"data_offsets":[12,16]}})") +
         "matrixmatrixmask";
}

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// `bytes` are the start of a file of `size`.
inline Checkpoint read_head(CheckpointFormat format, std::span<const char> bytes, uint64_t size) {
  const FileHead head{"model", std::as_bytes(bytes), size};
  return format == CheckpointFormat::gguf ? Checkpoint::from_gguf({&head, 1})
                                          : Checkpoint::from_safetensors(Settings(), {&head, 1});
}

inline void decode_all(const Checkpoint& model) {
  for (const auto& [name, tensor] : model.tensors()) {
    if (!tensor.type) continue;
    uint64_t count = 1;
    for (const uint64_t extent : tensor.shape) count *= extent;
    std::vector<float> weights(count);
    dequantize_blocks(*tensor.type, tensor.data, weights);
  }
}

}  // namespace samovar::test
