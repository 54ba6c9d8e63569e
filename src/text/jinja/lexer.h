// The lexer: splits a template into literal text and the tokens inside its tags. It also applies Jinja's white space
// control, with trim_blocks and lstrip_blocks on. Comments and the {% raw %} tags themselves produce no tokens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace samovar::jinja {

struct Token {
  enum class Type : uint8_t {
    text,
    open_output,      // {{
    close_output,     // }}
    open_statement,   // {%
    close_statement,  // %}
    name,
    symbol,
    string,
    integer,
    real,
    end,
  };

  Type type;
  uint32_t line;
  std::string text;  // with a string's escapes resolved, and a number's underscores removed
};

// The last token has the type `end`. Errors start with "line N: ".
std::vector<Token> tokenize(std::string_view source);

}  // namespace samovar::jinja
