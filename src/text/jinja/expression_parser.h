// Reads expressions by Jinja's precedence, which is not Python's: filters and tests bind tighter than any binary
// operator, ~ stands between + and *, and ** groups to the left.
#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace samovar::jinja {

// Throws if the expression becomes too tall to evaluate.
void add_operand(Expression& expression, Expression operand);

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();

  // One expression, or several between commas as a tuple. In the tags `if` and `for`, a following `if` is not theirs.
  Expression expressions() { return tuple_of(&ExpressionParser::expression); }
  Expression expressions_before_if() { return tuple_of(&ExpressionParser::disjunction); }

  // What stands left of = or `in`.
  Expression targets() { return tuple_of(&ExpressionParser::target); }

  // Reads `name(arguments) | name ...`, applied to `subject`.
  Expression filters(Expression subject);

  // An expression of that form at the current line.
  template <class... Operands>
  Expression make(Form form, Operands... operands) const {
    Expression made{.form = form, .line = tokens_.line()};
    (add_operand(made, std::move(operands)), ...);
    return made;
  }

  // How often each of these variables has been mentioned so far.
  size_t varargs_mentions = 0;
  size_t kwargs_mentions = 0;

 private:
  using Rule = Expression (ExpressionParser::*)();

  Expression tuple_of(Rule element);
  Expression target();
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int level);
  Expression signed_value();
  Expression with_filters_and_tests(Expression subject);
  Expression test(Expression subject);
  Expression with_suffixes(Expression subject);
  Expression subscript(Expression owner);
  Expression primary();
  Expression word();
  Expression collection(Form form, std::string_view closing);
  Expression literal(Value value) const;
  Expression with_arguments(Expression call);

  TokenStream& tokens_;
  size_t depth_ = 0;
};

}  // namespace samovar::jinja
