// Parses and validates the header of one GGUF file, version 2 or 3: its metadata and its tensor infos.
#pragma once

#include <string>
#include <vector>

#include "formats/settings.h"
#include "formats/tensor.h"

namespace samovar {

enum class GgufValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, text, list, u64, i64, f64 };

constexpr uint64_t kDefaultGgufAlignment = 32;

struct GgufHeader {
  Settings metadata;
  std::vector<Tensor> tensors;
};

// Memory use is bounded by the bytes actually read, whatever counts the header claims.
GgufHeader parse_gguf(const FileHead& file);

struct GgufValue {
  std::string key;
  std::string bytes;  // the type tag and the value, exactly as in the file
};

// The metadata in its raw form, for copying to another file. Settings would lose integer widths and nested arrays.
std::vector<GgufValue> stored_gguf_values(const FileHead& file);

}  // namespace samovar
