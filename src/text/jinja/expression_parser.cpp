#include "text/jinja/expression_parser.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"

namespace samovar::jinja {
namespace {

using Type = Token::Type;

// Precedence levels of the binary operators. A higher level binds tighter.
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

// Whether a test's argument follows without parentheses, as in `x is divisibleby 3`.
bool at_bare_argument(const TokenStream& tokens) {
  if (tokens.at(Type::name)) return !tokens.at("else") && !tokens.at("or") && !tokens.at("and");
  return tokens.at(Type::string) || tokens.at(Type::integer) || tokens.at(Type::real) || tokens.at("[") ||
         tokens.at("{");
}

}  // namespace

void add_operand(Expression& expression, Expression operand) {
  if (operand.height >= kDeepestEvaluation) DepthGuard::fail_too_deep(kDeepestEvaluation, "operations");
  expression.height = std::max(expression.height, operand.height + 1);
  expression.operands.push_back(std::move(operand));
}

Expression ExpressionParser::parse_tuple_of(Rule element) {
  Expression first = (this->*element)();
  if (!tokens_.at(",")) return first;
  Expression tuple = make(ExpressionKind::tuple, std::move(first));
  while (tokens_.take(",") && !tokens_.at(")") && !tokens_.at("}}") && !tokens_.at("%}") && !tokens_.at("in")) {
    add_operand(tuple, (this->*element)());
  }
  return tuple;
}

Expression ExpressionParser::parse_target() {
  const DepthGuard guard(depth_, kDeepestSyntax, "expressions");
  if (tokens_.take("(")) {
    Expression inner = parse_targets();
    tokens_.expect(")");
    return inner;
  }
  Expression variable = make(ExpressionKind::variable);
  variable.value = tokens_.expect_name();
  if (!tokens_.take(".")) return variable;
  Expression attribute = make(ExpressionKind::attribute, std::move(variable));
  attribute.value = tokens_.expect_name();
  return attribute;
}

Expression ExpressionParser::parse_expression() {
  const DepthGuard guard(depth_, kDeepestSyntax, "expressions");
  Expression result = parse_or();
  while (tokens_.take("if")) {
    Expression condition = parse_or();
    Expression other = tokens_.take("else") ? parse_expression() : make_literal(Value());
    result = make(ExpressionKind::conditional, std::move(condition), std::move(result), std::move(other));
  }
  return result;
}

Expression ExpressionParser::parse_or() {
  Expression left = parse_and();
  while (tokens_.take("or")) left = make(ExpressionKind::logical_or, std::move(left), parse_and());
  return left;
}

Expression ExpressionParser::parse_and() {
  Expression left = parse_not();
  while (tokens_.take("and")) left = make(ExpressionKind::logical_and, std::move(left), parse_not());
  return left;
}

Expression ExpressionParser::parse_not() {
  if (!tokens_.take("not")) return parse_compare();
  const DepthGuard guard(depth_, kDeepestSyntax, "expressions");
  return make(ExpressionKind::logical_not, parse_not());
}

Expression ExpressionParser::parse_compare() {
  Expression chain = make(ExpressionKind::compare);
  add_operand(chain, parse_binary(kComparisonLevel + 1));
  while (const std::optional<Operator> operation = take_operator(tokens_, kComparisonLevel)) {
    Expression operand = make(ExpressionKind::compare_operand);
    operand.operation = *operation;
    add_operand(operand, parse_binary(kComparisonLevel + 1));
    add_operand(chain, std::move(operand));
  }
  return std::move(chain.operands.size() == 1 ? chain.operands[0] : chain);
}

Expression ExpressionParser::parse_binary(int level) {
  if (level > kTightestLevel) return parse_filters_and_tests(parse_unary());
  Expression left = parse_binary(level + 1);
  while (const std::optional<Operator> operation = take_operator(tokens_, level)) {
    left = make(ExpressionKind::binary, std::move(left));
    left.operation = *operation;
    add_operand(left, parse_binary(level + 1));
  }
  return left;
}

Expression ExpressionParser::parse_unary() {
  if (!tokens_.at("-") && !tokens_.at("+")) return parse_postfix(parse_primary());
  const DepthGuard guard(depth_, kDeepestSyntax, "expressions");
  const ExpressionKind kind = tokens_.next().text == "-" ? ExpressionKind::minus : ExpressionKind::plus;
  return make(kind, parse_unary());
}

Expression ExpressionParser::parse_filters_and_tests(Expression subject) {
  while (true) {
    if (tokens_.take("|")) {
      subject = parse_filters(std::move(subject));
    } else if (tokens_.take("is")) {
      subject = tokens_.take("not") ? make(ExpressionKind::logical_not, parse_test(std::move(subject)))
                                    : parse_test(std::move(subject));
    } else if (tokens_.at("(")) {
      subject = parse_arguments(make(ExpressionKind::call, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::parse_filters(Expression subject) {
  do {
    subject = make(ExpressionKind::filter, std::move(subject));
    subject.value = tokens_.expect_name();
    subject.builtin = find_filter(subject.value.bytes());
    if (tokens_.at("(")) subject = parse_arguments(std::move(subject));
  } while (tokens_.take("|"));
  return subject;
}

Expression ExpressionParser::parse_test(Expression subject) {
  Expression result = make(ExpressionKind::test, std::move(subject));
  result.value = tokens_.expect_name();
  result.builtin = find_test(result.value.bytes());
  if (tokens_.at("(")) return parse_arguments(std::move(result));
  if (at_bare_argument(tokens_)) add_operand(result, parse_postfix(parse_primary()));
  return result;
}

Expression ExpressionParser::parse_postfix(Expression subject) {
  while (true) {
    if (tokens_.at("(")) {
      subject = parse_arguments(make(ExpressionKind::call, std::move(subject)));
    } else if (tokens_.take("[")) {
      subject = parse_subscript(std::move(subject));
      tokens_.expect("]");
    } else if (!tokens_.take(".")) {
      return subject;
    } else if (tokens_.at(Type::integer)) {
      subject = make(ExpressionKind::item, std::move(subject), parse_primary());
    } else {
      subject = make(ExpressionKind::attribute, std::move(subject));
      subject.value = tokens_.expect_name();
    }
  }
}

Expression ExpressionParser::parse_subscript(Expression object) {
  Expression result = make(ExpressionKind::item, std::move(object));
  add_operand(result, tokens_.at(":") ? make_literal(Value::none()) : parse_tuple());
  if (!tokens_.at(":")) return result;
  result.kind = ExpressionKind::slice;
  for (int bound = 0; bound < 2; ++bound) {
    const bool given = tokens_.take(":") && !tokens_.at(":") && !tokens_.at("]");
    add_operand(result, given ? parse_expression() : make_literal(Value::none()));
  }
  return result;
}

Expression ExpressionParser::parse_primary() {
  if (tokens_.at(Type::name)) return parse_name();
  if (tokens_.at(Type::integer)) return make_literal(integer_from(tokens_.next().text));
  if (tokens_.at(Type::real)) return make_literal(Value::real(std::strtod(tokens_.next().text.c_str(), nullptr)));
  if (tokens_.at(Type::string)) {
    Text joined;
    while (tokens_.at(Type::string)) joined.append(tokens_.next().text);
    return make_literal(Value(std::move(joined)));
  }
  if (tokens_.take("[")) return parse_collection(ExpressionKind::list, "]");
  if (tokens_.take("{")) return parse_collection(ExpressionKind::dict, "}");
  if (!tokens_.take("(")) tokens_.fail_expected("an expression");
  Expression inner = tokens_.at(")") ? make(ExpressionKind::tuple) : parse_tuple();
  tokens_.expect(")");
  return inner;
}

Expression ExpressionParser::parse_name() {
  if (tokens_.take("true") || tokens_.take("True")) return make_literal(Value::boolean(true));
  if (tokens_.take("false") || tokens_.take("False")) return make_literal(Value::boolean(false));
  if (tokens_.take("none") || tokens_.take("None")) return make_literal(Value::none());
  if (tokens_.at("varargs")) ++varargs_mentions;
  if (tokens_.at("kwargs")) ++kwargs_mentions;
  Expression variable = make(ExpressionKind::variable);
  variable.value = tokens_.expect_name();
  return variable;
}

Expression ExpressionParser::parse_collection(ExpressionKind kind, std::string_view closing) {
  Expression result = make(kind);
  while (!tokens_.at(closing)) {
    add_operand(result, parse_expression());
    if (kind == ExpressionKind::dict) {
      tokens_.expect(":");
      add_operand(result, parse_expression());
    }
    if (!tokens_.take(",")) break;
  }
  tokens_.expect(closing);
  return result;
}

Expression ExpressionParser::make_literal(Value value) const {
  Expression result = make(ExpressionKind::literal);
  result.value = std::move(value);
  return result;
}

Expression ExpressionParser::parse_arguments(Expression call) {
  tokens_.expect("(");
  while (!tokens_.at(")")) {
    if (tokens_.take("*")) {
      add_operand(call, make(ExpressionKind::star_args, parse_expression()));
    } else if (tokens_.take("**")) {
      add_operand(call, make(ExpressionKind::star_kwargs, parse_expression()));
    } else if (tokens_.at("=", 1)) {
      Expression named = make(ExpressionKind::keyword_argument);
      named.value = tokens_.expect_name();
      tokens_.expect("=");
      add_operand(named, parse_expression());
      add_operand(call, std::move(named));
    } else {
      add_operand(call, parse_expression());
    }
    if (!tokens_.take(",")) break;
  }
  tokens_.expect(")");
  return call;
}

}  // namespace samovar::jinja
