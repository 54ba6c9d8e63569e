// Cuts a template into text and the tokens inside its tags. White space is dealt with here, by Jinja's rules with
// trim_blocks and lstrip_blocks on. Comments and raw tags leave no token.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace samovar::jinja {

struct Token {
  enum class Type : uint8_t {
    text,
    open_output,
    close_output,
    open_statement,
    close_statement,
    name,
    symbol,
    string,
    integer,
    real,
    end,
  };

  Type type;
  uint32_t line;
  std::string text;  // a string's escapes are resolved, and a number has lost its underscores
};

// The last token is the end. Errors start with "line N: ".
std::vector<Token> tokenize(std::string_view source);

}  // namespace samovar::jinja
