// Builds the header of a GGUF file, version 3. The caller appends the tensors' data in order, each padded to the
// alignment.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf.h"

namespace samovar {

// Values with their GGUF types, in the order in which they were first set.
class GgufMetadata {
 public:
  GgufMetadata() = default;
  explicit GgufMetadata(std::vector<GgufValue> values) : values_(std::move(values)) {}

  // Uses the types that GGUF readers expect: u32 for an integer that fits, f32 for a real, and arrays of i32 or f32.
  void set(std::string_view key, const Settings::Value& value);
  void set_signed(std::string_view key, int32_t value);
  void set_flags(std::string_view key, const Settings::Integers& flags);
  void set_byte_list(std::string_view key, const Settings::Integers& bytes);
  void erase_starting_with(std::string_view prefix);

  std::span<const GgufValue> values() const { return values_; }

 private:
  void set_bytes(std::string_view key, std::string bytes);

  std::vector<GgufValue> values_;
};

struct GgufTensorInfo {
  std::string name;
  std::vector<uint64_t> shape;  // outermost first
  BlockType type = BlockType::f32;

  uint64_t weight_count() const { return element_count(shape); }
  uint64_t size() const { return format_of(type).row_bytes(weight_count()); }
};

// The result excludes the padding before the data. `alignment` must equal general.alignment, if the metadata has it.
std::string gguf_header(const GgufMetadata& metadata, std::span<const GgufTensorInfo> tensors, uint64_t alignment);

}  // namespace samovar
