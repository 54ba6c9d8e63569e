// Makes the header of a GGUF file, version 3. The tensors' bytes follow it in order, each padded to the alignment.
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

  // With the types that readers expect: u32 for a whole number that fits it, f32, and lists of i32 and of f32.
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

struct GgufTensorHead {
  std::string name;
  std::vector<uint64_t> shape;  // outermost first
  BlockType type = BlockType::f32;

  uint64_t weight_count() const;
  uint64_t size() const { return format_of(type).row_bytes(weight_count()); }
};

// Without the padding behind it. `alignment` must be the metadata's general.alignment, where it has one.
std::string gguf_header(const GgufMetadata& metadata, std::span<const GgufTensorHead> tensors, uint64_t alignment);

}  // namespace samovar
