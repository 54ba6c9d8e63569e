// The entry point of the Jinja engine: parses a template, and renders it as transformers renders chat templates. The
// output marks the bytes that came from strings with Origin::message. No template can read a file, hang, or exhaust the
// memory or the stack.
//
// lexer.h turns the source into tokens, parser.h turns those into an AST (ast.h), and interpreter.h runs it.
#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace samovar::jinja {

struct Program;

struct RenderOptions {
  std::optional<std::time_t> now;  // the time for strftime_now; by default, the system clock
  Limits limits;
};

// Cheap to copy. Any number of threads may render at once. Errors read "NAME, line N: what is wrong."
class Template {
 public:
  Template(std::string name, std::string_view source);

  MarkedText render(const Dict& variables, const RenderOptions& options = {}) const;

 private:
  std::string name_;
  std::shared_ptr<const Program> program_;
};

}  // namespace samovar::jinja
