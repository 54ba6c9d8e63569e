// Text as Windows saves it: UTF-16 after a byte order mark.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

// As UTF-8, without the mark. Bytes without such a mark stay as they are. `source` names the text in errors.
std::string utf16_to_utf8_if_marked(std::string bytes, std::string_view source);

}  // namespace samovar
