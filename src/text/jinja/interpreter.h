// A tree-walking interpreter for a template's AST. statements.cpp implements control flow, assignment and macros, and
// expressions.cpp evaluates expressions.
#pragma once

#include "text/jinja/ast.h"
#include "text/jinja/scope.h"

namespace samovar::jinja {

class Interpreter {
 public:
  // Errors start with "line N: ".
  Text render(const Program& program, Scope& scope);

 private:
  ControlFlow run(const Body& body, Scope& scope, Text& out);
  ControlFlow run(const If& statement, Scope& scope, Text& out);
  ControlFlow run(const With& statement, Scope& scope, Text& out);
  ControlFlow run_loop(const For& statement, const Value& source, size_t depth, const Scope& scope, Text& out);
  void assign(const Expression& target, Value value, Scope& scope);

  Value render_body(const MacroDef& macro_def, Scope& scope);
  Value make_macro(const MacroDef& macro_def, Scope& scope);
  void bind_arguments(const MacroDef& macro_def, const Arguments& arguments, Scope& scope);

  Value evaluate(const Expression& expression, Scope& scope);
  Value evaluate_operation(const Expression& expression, Scope& scope);
  Value evaluate_collection(const Expression& expression, Scope& scope);
  Value evaluate_compare(const Expression& chain, Scope& scope);
  Value evaluate_call(const Expression& call, Scope& scope);
  Arguments evaluate_arguments(const Expression& call, Scope& scope);

  uint32_t line_ = 1;  // the source line being evaluated, for error messages
  size_t depth_ = 0;   // the current recursion depth
};

}  // namespace samovar::jinja
