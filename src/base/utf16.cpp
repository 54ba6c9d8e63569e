#include "base/utf16.h"

#include <iconv.h>

#include <cstdint>

#include "base/error.h"

namespace samovar {

std::string utf16_to_utf8_if_marked(std::string bytes, std::string_view source) {
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    fail("{} is UTF-16, which this system cannot convert. Save it as UTF-8.", source);
  }
  std::string text(bytes.size() / 2 * 3, '\0');  // a UTF-16 code unit becomes at most 3 bytes
  char* input = bytes.data();
  char* output = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &input, &unread, &output, &room);
  iconv_close(converter);
  if (unread > 0) {
    fail("{} begins as UTF-16, but is something else from byte {} on. Save it as UTF-8.", source,
         bytes.size() - unread);
  }
  text.resize(text.size() - room);
  return text;
}

}  // namespace samovar
