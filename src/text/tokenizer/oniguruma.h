// Translates regexes from Oniguruma's Ruby syntax, which Hugging Face's tokenizers uses, to PCRE2's. Many constructs
// look the same in both and mean different things: \s, \w, \h, \p{Han}, nested classes, &&, {1,3}+ and (?m).
#pragma once

#include <string>
#include <string_view>

namespace samovar {

// Returns an equivalent pattern for PCRE2 in UTF and multiline mode. Throws on syntax that it cannot translate.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace samovar
