#include "text/jinja/expression_parser.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"

namespace samovar::jinja {
namespace {

using Type = Token::Type;

// A higher level binds tighter.
constexpr int kComparisonLevel = 0;
constexpr int kTightestLevel = 4;

constexpr struct {
  std::string_view word;
  Operator operation;
  int level;
} kOperators[] = {
    {"==", Operator::equal, 0},   {"!=", Operator::not_equal, 0},
    {"<", Operator::less, 0},     {"<=", Operator::less_or_equal, 0},
    {">", Operator::greater, 0},  {">=", Operator::greater_or_equal, 0},
    {"in", Operator::in, 0},      {"+", Operator::add, 1},
    {"-", Operator::subtract, 1}, {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3}, {"/", Operator::divide, 3},
    {"%", Operator::modulo, 3},   {"//", Operator::floor_divide, 3},
    {"**", Operator::power, 4},
};

std::optional<Operator> take_operator(TokenStream& tokens, int level) {
  if (level == kComparisonLevel && tokens.at("in", 1) && tokens.take("not")) {
    tokens.next();
    return Operator::not_in;
  }
  for (const auto& row : kOperators) {
    if (row.level == level && tokens.take(row.word)) return row.operation;
  }
  return std::nullopt;
}

Value integer_from(std::string_view written) {
  const int base = written.starts_with("0x") ? 16 : written.starts_with("0o") ? 8 : written.starts_with("0b") ? 2 : 10;
  const char* end = written.data() + written.size();
  int64_t number = 0;
  const std::from_chars_result read = std::from_chars(written.data() + (base == 10 ? 0 : 2), end, number, base);
  if (read.ec != std::errc() || read.ptr != end) fail("{} is not an integer of 64 bits", quote(written));
  return Value::integer(number);
}

// As in `x is divisibleby 3`.
bool at_bare_argument(const TokenStream& tokens) {
  if (tokens.at(Type::name)) return !tokens.at("else") && !tokens.at("or") && !tokens.at("and");
  return tokens.at(Type::string) || tokens.at(Type::integer) || tokens.at(Type::real) || tokens.at("[") ||
         tokens.at("{");
}

}  // namespace

void add_operand(Expression& expression, Expression operand) {
  if (operand.height >= kDeepestEvaluation) Nesting::fail_too_deep(kDeepestEvaluation, "operations");
  expression.height = std::max(expression.height, operand.height + 1);
  expression.operands.push_back(std::move(operand));
}

Expression ExpressionParser::tuple_of(Rule element) {
  Expression first = (this->*element)();
  if (!tokens_.at(",")) return first;
  Expression tuple = make(Form::tuple, std::move(first));
  while (tokens_.take(",") && !tokens_.at(")") && !tokens_.at("}}") && !tokens_.at("%}") && !tokens_.at("in")) {
    add_operand(tuple, (this->*element)());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  const Nesting nesting(depth_, kDeepestSyntax, "expressions");
  if (tokens_.take("(")) {
    Expression inner = targets();
    tokens_.expect(")");
    return inner;
  }
  Expression variable = make(Form::variable);
  variable.value = tokens_.expect_name();
  if (!tokens_.take(".")) return variable;
  Expression attribute = make(Form::attribute, std::move(variable));
  attribute.value = tokens_.expect_name();
  return attribute;
}

Expression ExpressionParser::expression() {
  const Nesting nesting(depth_, kDeepestSyntax, "expressions");
  Expression result = disjunction();
  while (tokens_.take("if")) {
    Expression condition = disjunction();
    Expression other = tokens_.take("else") ? expression() : literal(Value());
    result = make(Form::choice, std::move(condition), std::move(result), std::move(other));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (tokens_.take("or")) left = make(Form::disjunction, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (tokens_.take("and")) left = make(Form::conjunction, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!tokens_.take("not")) return comparison();
  const Nesting nesting(depth_, kDeepestSyntax, "expressions");
  return make(Form::negation, negation());
}

Expression ExpressionParser::comparison() {
  Expression chain = make(Form::chain);
  add_operand(chain, arithmetic(kComparisonLevel + 1));
  while (const std::optional<Operator> operation = take_operator(tokens_, kComparisonLevel)) {
    Expression link = make(Form::link);
    link.operation = *operation;
    add_operand(link, arithmetic(kComparisonLevel + 1));
    add_operand(chain, std::move(link));
  }
  return std::move(chain.operands.size() == 1 ? chain.operands[0] : chain);
}

Expression ExpressionParser::arithmetic(int level) {
  if (level > kTightestLevel) return with_filters_and_tests(signed_value());
  Expression left = arithmetic(level + 1);
  while (const std::optional<Operator> operation = take_operator(tokens_, level)) {
    left = make(Form::binary, std::move(left));
    left.operation = *operation;
    add_operand(left, arithmetic(level + 1));
  }
  return left;
}

Expression ExpressionParser::signed_value() {
  if (!tokens_.at("-") && !tokens_.at("+")) return with_suffixes(primary());
  const Nesting nesting(depth_, kDeepestSyntax, "expressions");
  const Form form = tokens_.next().text == "-" ? Form::minus : Form::plus;
  return make(form, signed_value());
}

Expression ExpressionParser::with_filters_and_tests(Expression subject) {
  while (true) {
    if (tokens_.take("|")) {
      subject = filters(std::move(subject));
    } else if (tokens_.take("is")) {
      subject = tokens_.take("not") ? make(Form::negation, test(std::move(subject))) : test(std::move(subject));
    } else if (tokens_.at("(")) {
      subject = with_arguments(make(Form::call, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::filters(Expression subject) {
  do {
    subject = make(Form::filter, std::move(subject));
    subject.value = tokens_.expect_name();
    subject.builtin = find_filter(subject.value.bytes());
    if (tokens_.at("(")) subject = with_arguments(std::move(subject));
  } while (tokens_.take("|"));
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  Expression result = make(Form::test, std::move(subject));
  result.value = tokens_.expect_name();
  result.builtin = find_test(result.value.bytes());
  if (tokens_.at("(")) return with_arguments(std::move(result));
  if (at_bare_argument(tokens_)) add_operand(result, with_suffixes(primary()));
  return result;
}

Expression ExpressionParser::with_suffixes(Expression subject) {
  while (true) {
    if (tokens_.at("(")) {
      subject = with_arguments(make(Form::call, std::move(subject)));
    } else if (tokens_.take("[")) {
      subject = subscript(std::move(subject));
      tokens_.expect("]");
    } else if (!tokens_.take(".")) {
      return subject;
    } else if (tokens_.at(Type::integer)) {
      subject = make(Form::item, std::move(subject), primary());
    } else {
      subject = make(Form::attribute, std::move(subject));
      subject.value = tokens_.expect_name();
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  Expression result = make(Form::item, std::move(owner));
  add_operand(result, tokens_.at(":") ? literal(Value::none()) : expressions());
  if (!tokens_.at(":")) return result;
  result.form = Form::slice;
  for (int bound = 0; bound < 2; ++bound) {
    const bool given = tokens_.take(":") && !tokens_.at(":") && !tokens_.at("]");
    add_operand(result, given ? expression() : literal(Value::none()));
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (tokens_.at(Type::name)) return word();
  if (tokens_.at(Type::integer)) return literal(integer_from(tokens_.next().text));
  if (tokens_.at(Type::real)) return literal(Value::real(std::strtod(tokens_.next().text.c_str(), nullptr)));
  if (tokens_.at(Type::string)) {
    Text joined;
    while (tokens_.at(Type::string)) joined.append(tokens_.next().text);
    return literal(Value(std::move(joined)));
  }
  if (tokens_.take("[")) return collection(Form::list, "]");
  if (tokens_.take("{")) return collection(Form::dict, "}");
  if (!tokens_.take("(")) tokens_.fail_expected("an expression");
  Expression inner = tokens_.at(")") ? make(Form::tuple) : expressions();
  tokens_.expect(")");
  return inner;
}

Expression ExpressionParser::word() {
  if (tokens_.take("true") || tokens_.take("True")) return literal(Value::boolean(true));
  if (tokens_.take("false") || tokens_.take("False")) return literal(Value::boolean(false));
  if (tokens_.take("none") || tokens_.take("None")) return literal(Value::none());
  if (tokens_.at("varargs")) ++varargs_mentions;
  if (tokens_.at("kwargs")) ++kwargs_mentions;
  Expression variable = make(Form::variable);
  variable.value = tokens_.expect_name();
  return variable;
}

Expression ExpressionParser::collection(Form form, std::string_view closing) {
  Expression result = make(form);
  while (!tokens_.at(closing)) {
    add_operand(result, expression());
    if (form == Form::dict) {
      tokens_.expect(":");
      add_operand(result, expression());
    }
    if (!tokens_.take(",")) break;
  }
  tokens_.expect(closing);
  return result;
}

Expression ExpressionParser::literal(Value value) const {
  Expression result = make(Form::literal);
  result.value = std::move(value);
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  tokens_.expect("(");
  while (!tokens_.at(")")) {
    if (tokens_.take("*")) {
      add_operand(call, make(Form::spread, expression()));
    } else if (tokens_.take("**")) {
      add_operand(call, make(Form::spread_named, expression()));
    } else if (tokens_.at("=", 1)) {
      Expression named = make(Form::named);
      named.value = tokens_.expect_name();
      tokens_.expect("=");
      add_operand(named, expression());
      add_operand(call, std::move(named));
    } else {
      add_operand(call, expression());
    }
    if (!tokens_.take(",")) break;
  }
  tokens_.expect(")");
  return call;
}

}  // namespace samovar::jinja
