// Converts UTF-16 with a byte order mark, as Windows saves text, to UTF-8 through iconv.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

// The result has no byte order mark. Input without a UTF-16 mark is returned unchanged. `source` names the text in
// errors.
std::string utf16_to_utf8_if_marked(std::string bytes, std::string_view source);

}  // namespace samovar
