#include "api/lost_bytes.h"

#include <fmt/format.h>

#include <bitset>

#include "base/strings.h"

namespace samovar {
namespace {

using ByteSet = std::bitset<256>;

void add_bytes_of_texts(const Json& json, ByteSet& bytes) {
  if (json.is_string()) {
    for (const char byte : json.get_ref<const std::string&>()) bytes.set(static_cast<unsigned char>(byte));
  } else if (json.is_structured()) {
    for (const Json& item : json) add_bytes_of_texts(item, bytes);
  }
}

}  // namespace

void note_lost_bytes(const Json& body, const Tokenizer& tokenizer, Notices& notices) {
  ByteSet bytes;
  add_bytes_of_texts(body, bytes);
  for (size_t byte = 0; byte < bytes.size(); ++byte) {
    const std::string alone(1, static_cast<char>(byte));
    // Skip white space: some normalizers strip it when it stands alone, but keep it between words.
    if (!bytes[byte] || contains(kWhiteSpace, alone)) continue;
    if (tokenizer.encode(alone, {.add_special = false}).empty()) {
      notices.add(Notices::Kind::left_out, fmt::format("byte=0x{:02X}", byte));
    }
  }
}

}  // namespace samovar
