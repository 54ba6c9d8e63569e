// Base64 with padding, as in RFC 4648, through libsodium.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace samovar {

std::string base64_encoded(std::string_view bytes);

// White space is ignored. Returns nullopt if the rest is not canonical base64.
std::optional<std::string> base64_decoded(std::string_view text);

}  // namespace samovar
