// A recursive-descent parser for expressions. It follows Jinja's precedence, which differs from Python's: filters and
// tests bind tighter than any binary operator, ~ is between + and *, and ** is left-associative.
#pragma once

#include "text/jinja/ast.h"
#include "text/jinja/token_stream.h"

namespace samovar::jinja {

// Adds a child to an AST node. Throws if the tree becomes too deep to evaluate.
void add_operand(Expression& expression, Expression operand);

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression parse_expression();

  // Parse one expression, or several separated by commas as a tuple. The second stops at `if` and does not read a
  // conditional expression, as the tags `if` and `for` require: `for x in xs if x`.
  Expression parse_tuple() { return parse_tuple_of(&ExpressionParser::parse_expression); }
  Expression parse_tuple_before_if() { return parse_tuple_of(&ExpressionParser::parse_or); }

  // Parses the target of an assignment or a for loop: the part before `=` or `in`.
  Expression parse_targets() { return parse_tuple_of(&ExpressionParser::parse_target); }

  // Parses the filter chain `name(arguments) | name ...`, applied to `subject`.
  Expression parse_filters(Expression subject);

  // Makes an AST node at the current line.
  template <class... Operands>
  Expression make(ExpressionKind kind, Operands... operands) const {
    Expression made{.kind = kind, .line = tokens_.line()};
    (add_operand(made, std::move(operands)), ...);
    return made;
  }

  // How often `varargs` and `kwargs` have occurred so far. A macro accepts extra arguments only if its body uses them.
  size_t varargs_mentions = 0;
  size_t kwargs_mentions = 0;

 private:
  using Rule = Expression (ExpressionParser::*)();

  Expression parse_tuple_of(Rule element);
  Expression parse_target();
  Expression parse_or();
  Expression parse_and();
  Expression parse_not();
  Expression parse_compare();
  Expression parse_binary(int level);
  Expression parse_unary();
  Expression parse_filters_and_tests(Expression subject);
  Expression parse_test(Expression subject);
  Expression parse_postfix(Expression subject);
  Expression parse_subscript(Expression object);
  Expression parse_primary();
  Expression parse_name();
  Expression parse_collection(ExpressionKind kind, std::string_view closing);
  Expression make_literal(Value value) const;
  Expression parse_arguments(Expression call);

  TokenStream& tokens_;
  size_t depth_ = 0;
};

}  // namespace samovar::jinja
