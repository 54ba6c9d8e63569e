// Reads a template's statements: Jinja's own, `break` and `continue`, and transformers' `generation`.
#pragma once

#include <span>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace samovar::jinja {

// Errors start with "line N: ".
Program parse(std::span<const Token> tokens);

}  // namespace samovar::jinja
