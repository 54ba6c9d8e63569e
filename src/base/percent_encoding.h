// The escapes of URIs.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

// A % that two hexadecimal digits do not follow stays as it is.
std::string percent_decoded(std::string_view text);

}  // namespace samovar
