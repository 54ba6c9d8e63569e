// Percent-encoding (%XX), as used in URLs.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

// A % that is not followed by two hexadecimal digits is kept as it is.
std::string percent_decoded(std::string_view text);

}  // namespace samovar
