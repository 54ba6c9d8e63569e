// Hugging Face's patterns are written for Oniguruma, in Ruby's syntax. Much of it looks the same in PCRE2 and means
// something else there: \s, \w, \h, \p{Han}, nested classes, &&, {1,3}+ and (?m).
#pragma once

#include <string>
#include <string_view>

namespace samovar {

// A pattern that means the same to PCRE2 in UTF and multiline mode. Throws on syntax that it cannot carry over.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace samovar
