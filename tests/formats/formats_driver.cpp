// formats_driver decode|encode TYPE_ID converts standard input between blocks and floats.
// formats_driver describe PATH prints a checkpoint's settings and tensors as JSON.
// formats_driver types prints the ids of the types that it decodes, and the name that it has for each id.
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/sha256.h"
#include "formats/checkpoint.h"

namespace samovar {
namespace {

using nlohmann::json;

void convert(const BlockFormat& format, bool encode) {
  if (encode && format.quantize == nullptr) fail("{} has no encoder.", format.name);
  constexpr size_t kBlocks = 64;
  std::vector<float> weights(kBlocks * format.weights);
  std::vector<std::byte> blocks(kBlocks * format.bytes);
  const size_t float_bytes = format.weights * sizeof(float);
  while (const size_t count = encode ? std::fread(weights.data(), float_bytes, kBlocks, stdin)
                                     : std::fread(blocks.data(), format.bytes, kBlocks, stdin)) {
    if (encode) {
      quantize_blocks(format.type, weights, blocks);
      std::fwrite(blocks.data(), format.bytes, count, stdout);
    } else {
      dequantize_blocks(format.type, blocks, weights);
      std::fwrite(weights.data(), float_bytes, count, stdout);
    }
  }
}

json describe(const Checkpoint& model) {
  json description{{"settings", json::object()}, {"tensors", json::object()}};
  for (const auto& [key, value] : model.settings().values()) {
    description["settings"][key] = std::visit([](const auto& held) { return json(held); }, value);
  }
  for (const auto& [name, tensor] : model.tensors()) {
    Hasher hasher = Hasher::sha256();
    hasher.add({reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size()});
    description["tensors"][name] = {tensor.type_name, tensor.shape, tensor.type ? json(hasher.hex_digest()) : json()};
  }
  return description;
}

json list_types() {
  json types;
  for (const BlockFormat& format : block_formats()) types["decoded"].push_back(format.type);
  for (uint32_t id = 0; id < 256; ++id) types["names"].push_back(gguf_type_name(id));
  return types;
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "types") return fmt::print("{}\n", list_types().dump());
  if (words.size() != 2) fail("Use decode|encode TYPE_ID, describe PATH, or types.");
  if (words[0] == "describe") return fmt::print("{}\n", describe(Checkpoint::open(words[1])).dump());
  convert(format_of(block_type_with_id(std::stoi(words[1])).value()), words[0] == "encode");
}

}  // namespace
}  // namespace samovar

int main(int count, char** arguments) {
  try {
    samovar::run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
