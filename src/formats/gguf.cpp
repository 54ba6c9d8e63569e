#include "formats/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/sizes.h"

namespace samovar {
namespace {

constexpr uint64_t kLargestHeader = 256 * kMiB;
constexpr uint64_t kLongestName = 64 * kKiB;  // of a key or a tensor
constexpr uint64_t kLongestText = 64 * kMiB;
constexpr uint64_t kLongestList = uint64_t{1} << 22;
constexpr uint64_t kMaxEntries = uint64_t{1} << 18;  // of metadata, and of tensors
constexpr uint32_t kMaxDimensions = 4;
constexpr int kDeepestList = 8;

using ValueType = GgufValueType;

class Reader {
 public:
  explicit Reader(const FileHead& file) : file_(file) {}

  const FileHead& file() const { return file_; }
  uint64_t offset() const { return offset_; }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  std::string name() { return characters(count("bytes of a name", 1, kLongestName)); }
  std::string text() { return characters(count("bytes of text", 1, kLongestText)); }

  // Reads a count, and checks that the rest of the file can hold that many items of at least `min_bytes` each.
  uint64_t count(std::string_view items, uint64_t min_bytes, uint64_t limit) {
    const auto number = read<uint64_t>();
    if (number > (file_.size - offset_) / min_bytes) {
      fail("{} announces {} {}, more than its {} can hold. The file is incomplete or damaged; download it again.",
           file_.name, number, items, format_bytes(file_.size));
    }
    if (number > limit) damaged(fmt::format("announces {} {}, where the limit is {}", number, items, limit));
    return number;
  }

  [[noreturn]] void damaged(std::string_view what) const {
    fail("{} {}. The file is damaged; download it again.", file_.name, what);
  }

 private:
  std::string characters(uint64_t size) { return {reinterpret_cast<const char*>(take(size)), size}; }

  const std::byte* take(uint64_t size) {
    if (size > file_.size - offset_) {
      fail("{} ends at {}, inside its header. The file is incomplete; download it again.", file_.name,
           format_bytes(file_.size));
    }
    if (offset_ + size > kLargestHeader) damaged("has a header of more than " + format_bytes(kLargestHeader));
    if (offset_ + size > file_.bytes.size()) throw HeaderIncomplete(file_);
    offset_ += size;
    return file_.bytes.data() + (offset_ - size);
  }

  const FileHead& file_;
  uint64_t offset_ = 0;
};

int64_t read_integer(Reader& reader, ValueType type) {
  switch (type) {
    case ValueType::boolean:
    case ValueType::u8:
      return reader.read<uint8_t>();
    case ValueType::i8:
      return reader.read<int8_t>();
    case ValueType::u16:
      return reader.read<uint16_t>();
    case ValueType::i16:
      return reader.read<int16_t>();
    case ValueType::u32:
      return reader.read<uint32_t>();
    case ValueType::i32:
      return reader.read<int32_t>();
    case ValueType::u64:
    case ValueType::i64:
      return reader.read<int64_t>();
    default:
      reader.damaged(fmt::format("has a value of the unknown type {}", static_cast<uint32_t>(type)));
  }
}

bool is_real(ValueType type) { return type == ValueType::f32 || type == ValueType::f64; }

double read_real(Reader& reader, ValueType type) {
  return type == ValueType::f32 ? reader.read<float>() : reader.read<double>();
}

// A corrupt count may still fit in a large file, so nothing is reserved: the list grows only as elements are read.
template <class List, class Read>
List read_elements(uint64_t count, Read read) {
  List list;
  for (uint64_t i = 0; i < count; ++i) list.push_back(read());
  return list;
}

// Nested arrays are legal but no model uses them, so they are skipped and the result is nullopt.
std::optional<Settings::Value> read_list(Reader& reader, int depth) {
  if (depth > kDeepestList) reader.damaged(fmt::format("nests lists more than {} deep", kDeepestList));
  const auto type = reader.read<ValueType>();
  const uint64_t count = reader.count("list elements", type == ValueType::text ? 8 : 1, kLongestList);
  if (type == ValueType::list) {
    for (uint64_t i = 0; i < count; ++i) read_list(reader, depth + 1);
    return std::nullopt;
  }
  if (type == ValueType::text) return read_elements<Settings::Texts>(count, [&] { return reader.text(); });
  if (is_real(type)) return read_elements<Settings::Reals>(count, [&] { return read_real(reader, type); });
  return read_elements<Settings::Integers>(count, [&] { return read_integer(reader, type); });
}

std::optional<Settings::Value> read_value(Reader& reader) {
  const auto type = reader.read<ValueType>();
  if (type == ValueType::list) return read_list(reader, 1);
  if (type == ValueType::text) return reader.text();
  if (type == ValueType::boolean) return read_integer(reader, type) != 0;
  if (is_real(type)) return read_real(reader, type);
  return read_integer(reader, type);
}

void check_magic_and_version(Reader& reader) {
  const FileHead& file = reader.file();
  if (file.size < 4 || reader.read<uint32_t>() != 0x46554747) fail_wrong_format(file, "GGUF");
  const auto version = reader.read<uint32_t>();
  if (version != 0 && (version & 0xFFFF) == 0) {
    fail("{} is a big-endian GGUF file. Download the usual little-endian one.", file.name);
  }
  if (version != 2 && version != 3) {
    fail("{} is GGUF version {}, and samovar reads versions 2 and 3. {}.", file.name, version,
         version < 2 ? "Download a current file" : "Update samovar, or download an older file");
  }
}

struct TensorInfo {
  Tensor tensor;
  uint64_t offset;  // from the start of the data
};

TensorInfo read_tensor_info(Reader& reader) {
  Tensor tensor{.name = reader.name(), .file = reader.file().name};
  const auto dimensions = reader.read<uint32_t>();
  if (dimensions > kMaxDimensions) reader.damaged(fmt::format("gives a tensor {} dimensions", dimensions));
  tensor.shape.resize(dimensions);
  std::generate(tensor.shape.rbegin(), tensor.shape.rend(), [&] { return reader.read<uint64_t>(); });
  const auto type_id = reader.read<uint32_t>();
  tensor.type = block_type_with_id(type_id);
  tensor.type_name = gguf_type_name(type_id);
  return {std::move(tensor), reader.read<uint64_t>()};
}

// Forks of llama.cpp use the newest type ids for other layouts. The only sign of that is a tensor whose size does not
// match the space that it occupies in the file.
void check_layout(const Tensor& tensor, uint64_t room, uint64_t alignment) {
  const bool id_is_shared = tensor.type && *tensor.type >= BlockType::q1_0;
  if (!id_is_shared || (room >= tensor.size && room <= round_up(tensor.size, alignment))) return;
  fail(
      "{}: tensor {} takes {} bytes, but as {} it would take {}. The file is for a fork of llama.cpp that gives this "
      "type's number another meaning; use a file for llama.cpp itself.",
      tensor.file, tensor.name, room, tensor.type_name, tensor.size);
}

std::vector<Tensor> locate_all(const Reader& reader, std::vector<TensorInfo> entries, uint64_t alignment) {
  const uint64_t data_start = round_up(reader.offset(), alignment);
  std::ranges::stable_sort(entries, {}, &TensorInfo::offset);
  std::vector<Tensor> tensors;
  uint64_t previous_start = 0;
  for (auto& [tensor, offset] : entries) {
    if (!tensors.empty()) check_layout(tensors.back(), offset - previous_start, alignment);
    if (!tensors.empty() && offset - previous_start < tensors.back().size) {
      reader.damaged(
          fmt::format("has less room for tensor {} than type {} needs", tensors.back().name, tensors.back().type_name));
    }
    if (offset > UINT64_MAX - data_start) reader.damaged(fmt::format("puts tensor {} beyond any file", tensor.name));
    locate_tensor(tensor, reader.file(), data_start + offset);
    previous_start = offset;
    tensors.push_back(std::move(tensor));
  }
  if (!tensors.empty()) check_layout(tensors.back(), reader.file().size - data_start - previous_start, alignment);
  return tensors;
}

}  // namespace

GgufHeader parse_gguf(const FileHead& file) {
  Reader reader(file);
  check_magic_and_version(reader);
  const uint64_t tensor_count = reader.count("tensors", 24, kMaxEntries);
  const uint64_t value_count = reader.count("metadata entries", 13, kMaxEntries);

  Settings metadata(file.name);
  for (uint64_t i = 0; i < value_count; ++i) {
    std::string key = reader.name();
    if (metadata.has(key)) reader.damaged(fmt::format("has the key '{:.80}' twice", key));
    if (auto value = read_value(reader)) metadata.set(std::move(key), std::move(*value));
  }
  auto entries = read_elements<std::vector<TensorInfo>>(tensor_count, [&] { return read_tensor_info(reader); });

  const auto alignment = static_cast<uint64_t>(metadata.integer("general.alignment").value_or(kDefaultGgufAlignment));
  if (!std::has_single_bit(alignment) || alignment > kGiB) {
    reader.damaged(fmt::format("has an alignment of {}, which is no usable power of two", alignment));
  }
  return {std::move(metadata), locate_all(reader, std::move(entries), alignment)};
}

std::vector<GgufValue> stored_gguf_values(const FileHead& file) {
  Reader reader(file);
  check_magic_and_version(reader);
  reader.count("tensors", 24, kMaxEntries);
  return read_elements<std::vector<GgufValue>>(reader.count("metadata entries", 13, kMaxEntries), [&] {
    std::string key = reader.name();
    const uint64_t start = reader.offset();
    read_value(reader);
    return GgufValue{std::move(key), {reinterpret_cast<const char*>(&file.bytes[start]), reader.offset() - start}};
  });
}

}  // namespace samovar
