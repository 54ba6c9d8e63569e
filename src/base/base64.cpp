#include "base/base64.h"

#include <sodium.h>

#include <algorithm>

namespace samovar {

std::string base64_encoded(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                    sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();  // the terminating NUL
  return text;
}

std::optional<std::string> base64_decoded(std::string_view text) {
  // libsodium 1.0.18 would skip a NUL, and read any byte above 127 as '/'.
  if (std::ranges::any_of(text, [](unsigned char c) { return c == 0 || c > 127; })) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  size_t size = 0;
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(), text.size(),
                        " \t\r\n", &size, nullptr, sodium_base64_VARIANT_ORIGINAL) != 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace samovar
