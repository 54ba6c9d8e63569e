#include "formats/gguf_writer.h"

#include <algorithm>
#include <utility>

#include "base/overloaded.h"
#include "base/sizes.h"

namespace samovar {
namespace {

template <class Number>
void append_field(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_field(std::string& bytes, std::string_view text) {
  append_field(bytes, uint64_t{text.size()});
  bytes += text;
}

template <class Stored>
std::string single_value(GgufValueType type, Stored value) {
  std::string bytes;
  append_field(bytes, type);
  append_field(bytes, value);
  return bytes;
}

template <class Stored, class List>
std::string list_value(GgufValueType type, const List& list) {
  std::string bytes = single_value(GgufValueType::list, type);
  append_field(bytes, uint64_t{list.size()});
  for (const auto& element : list) append_field(bytes, static_cast<Stored>(element));
  return bytes;
}

}  // namespace

void GgufMetadata::set(std::string_view key, const Settings::Value& value) {
  using Type = GgufValueType;
  const Overloaded encode{[](bool flag) { return single_value(Type::boolean, flag); },
                          [](int64_t number) {
                            if (std::in_range<uint32_t>(number))
                              return single_value(Type::u32, static_cast<uint32_t>(number));
                            if (std::in_range<int32_t>(number))
                              return single_value(Type::i32, static_cast<int32_t>(number));
                            return single_value(Type::i64, number);
                          },
                          [](double number) { return single_value(Type::f32, static_cast<float>(number)); },
                          [](const std::string& text) { return single_value<std::string_view>(Type::text, text); },
                          [](const Settings::Integers& list) {
                            const bool narrow = std::ranges::all_of(
                                list, [](int64_t number) { return std::in_range<int32_t>(number); });
                            return narrow ? list_value<int32_t>(Type::i32, list) : list_value<int64_t>(Type::i64, list);
                          },
                          [](const Settings::Reals& list) { return list_value<float>(Type::f32, list); },
                          [](const Settings::Texts& list) { return list_value<std::string_view>(Type::text, list); }};
  set_bytes(key, std::visit(encode, value));
}

void GgufMetadata::set_signed(std::string_view key, int32_t value) {
  set_bytes(key, single_value(GgufValueType::i32, value));
}

void GgufMetadata::set_flags(std::string_view key, const Settings::Integers& flags) {
  set_bytes(key, list_value<bool>(GgufValueType::boolean, flags));
}

void GgufMetadata::set_byte_list(std::string_view key, const Settings::Integers& bytes) {
  set_bytes(key, list_value<uint8_t>(GgufValueType::u8, bytes));
}

void GgufMetadata::erase_starting_with(std::string_view prefix) {
  std::erase_if(values_, [&](const GgufValue& value) { return value.key.starts_with(prefix); });
}

void GgufMetadata::set_bytes(std::string_view key, std::string bytes) {
  const auto old = std::ranges::find(values_, key, &GgufValue::key);
  GgufValue& value = old != values_.end() ? *old : values_.emplace_back();
  value = {std::string(key), std::move(bytes)};
}

std::string gguf_header(const GgufMetadata& metadata, std::span<const GgufTensorInfo> tensors, uint64_t alignment) {
  std::string bytes = "GGUF";
  append_field(bytes, uint32_t{3});
  append_field(bytes, uint64_t{tensors.size()});
  append_field(bytes, uint64_t{metadata.values().size()});
  for (const GgufValue& value : metadata.values()) {
    append_field(bytes, std::string_view(value.key));
    bytes += value.bytes;
  }
  uint64_t offset = 0;
  for (const GgufTensorInfo& tensor : tensors) {
    append_field(bytes, std::string_view(tensor.name));
    append_field(bytes, static_cast<uint32_t>(tensor.shape.size()));
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](uint64_t extent) { append_field(bytes, extent); });
    append_field(bytes, tensor.type);
    append_field(bytes, offset);
    offset += round_up(tensor.size(), alignment);
  }
  return bytes;
}

}  // namespace samovar
