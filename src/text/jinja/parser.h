// The parser: builds a template's AST from its tokens. It supports Jinja's statements, `break` and `continue` from the
// loopcontrols extension, and `generation` from transformers.
#pragma once

#include <span>

#include "text/jinja/ast.h"
#include "text/jinja/lexer.h"

namespace samovar::jinja {

// Errors start with "line N: ".
Program parse(std::span<const Token> tokens);

}  // namespace samovar::jinja
