// The header of one GGUF file, version 2 or 3.
#pragma once

#include <string>
#include <vector>

#include "formats/settings.h"
#include "formats/tensor.h"

namespace samovar {

enum class GgufValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, text, list, u64, i64, f64 };

constexpr uint64_t kUsualGgufAlignment = 32;

struct GgufHeader {
  Settings metadata;
  std::vector<Tensor> tensors;
};

// Allocates for what it has read, never for what a count announces.
GgufHeader parse_gguf(const FileHead& file);

struct GgufValue {
  std::string key;
  std::string bytes;  // its type and content, as a file holds them
};

// The metadata as it is stored, to be copied. Settings know neither a number's width nor lists of lists.
std::vector<GgufValue> stored_gguf_values(const FileHead& file);

}  // namespace samovar
