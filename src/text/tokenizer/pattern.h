// A pattern for normalizers and pre-tokenizers to search for: a literal string, or a regex that matches as it does in
// Hugging Face's tokenizers. The text may be any bytes; a regex sees invalid UTF-8 as control characters.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "text/marked_text.h"

struct pcre2_real_code_8;

namespace samovar {

class Pattern {
 public:
  // On a bad pattern, both throw an Error whose message is a clause ("it is empty"). The caller adds the file name.
  static Pattern regex(std::string_view oniguruma);
  static Pattern literal(std::string_view text);

  // Reports matches from left to right. They never overlap, and may be empty.
  void for_each_match(std::string_view text, const std::function<void(ByteRange)>& report) const;

 private:
  std::string literal_;
  std::shared_ptr<const pcre2_real_code_8> code_;  // null for a literal
};

}  // namespace samovar
