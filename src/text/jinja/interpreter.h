// Runs a parsed template. statements.cpp holds control flow and macros, and expressions.cpp the rest.
#pragma once

#include "text/jinja/scope.h"
#include "text/jinja/syntax.h"

namespace samovar::jinja {

class Interpreter {
 public:
  // Errors start with "line N: ".
  Text render(const Program& program, Scope& scope);

 private:
  Flow run(const Body& body, Scope& scope, Text& out);
  Flow run(const If& statement, Scope& scope, Text& out);
  Flow run(const With& statement, Scope& scope, Text& out);
  Flow run_loop(const For& statement, const Value& source, size_t depth, const Scope& scope, Text& out);
  void assign(const Expression& target, Value value, Scope& scope);

  Value printed_by(const Routine& routine, Scope& scope);
  Value make_macro(const Routine& routine, Scope& scope);
  void bind_arguments(const Routine& routine, const Arguments& arguments, Scope& scope);

  Value evaluate(const Expression& expression, Scope& scope);
  Value evaluate_operation(const Expression& expression, Scope& scope);
  Value evaluate_collection(const Expression& expression, Scope& scope);
  Value evaluate_chain(const Expression& chain, Scope& scope);
  Value evaluate_call(const Expression& call, Scope& scope);
  Arguments evaluate_arguments(const Expression& call, Scope& scope);

  uint32_t line_ = 1;  // of the operation in progress
  size_t depth_ = 0;
};

}  // namespace samovar::jinja
