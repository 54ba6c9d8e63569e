// What tokenizers search for: a fixed string, or a regular expression with the meaning that it has in Hugging Face's
// tokenizers. The text may be any bytes; one that is not valid UTF-8 counts as a control character.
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
  // Both throw an Error whose text is a clause, which the caller completes with the file's name.
  static Pattern regex(std::string_view oniguruma);
  static Pattern literal(std::string_view text);

  // Reports matches from left to right. They never overlap, and may be empty.
  void for_each_match(std::string_view text, const std::function<void(ByteRange)>& report) const;

 private:
  std::string literal_;
  std::shared_ptr<const pcre2_real_code_8> code_;  // null for a literal
};

}  // namespace samovar
