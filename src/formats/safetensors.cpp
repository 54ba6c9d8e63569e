#include "formats/safetensors.h"

#include <simdjson.h>

#include <algorithm>
#include <cstring>

namespace samovar {
namespace {

constexpr uint64_t kLargestJsonHeader = 100'000'000;  // the format's own limit
constexpr size_t kLengthBytes = 8;

std::string_view header_json(const FileHead& file) {
  if (file.size <= kLengthBytes) fail_wrong_format(file, "safetensors");
  if (file.bytes.size() <= kLengthBytes) throw HeaderIncomplete(file);
  if (file.bytes[kLengthBytes] != std::byte{'{'}) fail_wrong_format(file, "safetensors");
  uint64_t length = 0;
  std::memcpy(&length, file.bytes.data(), kLengthBytes);
  if (const uint64_t room = std::min(file.size - kLengthBytes, kLargestJsonHeader); length > room) {
    fail("{} announces a header of {} bytes, but has room for {}. It is incomplete or damaged; download it again.",
         file.name, length, room);
  }
  if (kLengthBytes + length > file.bytes.size()) throw HeaderIncomplete(file);
  return {reinterpret_cast<const char*>(file.bytes.data()) + kLengthBytes, length};
}

std::optional<BlockType> type_named(std::string_view name) {
  for (const BlockFormat& format : block_formats()) {
    if (format.weights == 1 && format.name == name) return format.type;
  }
  return std::nullopt;
}

Tensor read_tensor(const FileHead& file, std::string_view name, simdjson::dom::element entry, uint64_t data_start) {
  Tensor tensor{.name = std::string(name), .file = file.name};
  tensor.type_name = std::string_view(entry["dtype"]);
  tensor.type = type_named(tensor.type_name);
  for (const simdjson::dom::element extent : simdjson::dom::array(entry["shape"])) {
    tensor.shape.push_back(static_cast<uint64_t>(extent));
  }

  const auto begin = static_cast<uint64_t>(entry["data_offsets"].at(0));
  const auto end = static_cast<uint64_t>(entry["data_offsets"].at(1));
  tensor.size = end - std::min(begin, end);
  locate_tensor(tensor, file, data_start + std::min(begin, UINT64_MAX - data_start));
  if (end != begin + tensor.size) {
    fail("{}: the offsets of tensor {} do not match its shape. The file is damaged; download it again.", file.name,
         name);
  }
  return tensor;
}

}  // namespace

std::vector<Tensor> parse_safetensors(const FileHead& file) {
  const std::string_view json = header_json(file);
  std::vector<Tensor> tensors;
  try {
    simdjson::dom::parser parser;
    for (const auto field : simdjson::dom::object(parser.parse(json.data(), json.size()))) {
      if (field.key == "__metadata__") continue;
      tensors.push_back(read_tensor(file, field.key, field.value, kLengthBytes + json.size()));
    }
  } catch (const simdjson::simdjson_error& error) {
    fail("{} has a damaged header ({}). Download it again.", file.name, error.what());
  }
  return tensors;
}

}  // namespace samovar
