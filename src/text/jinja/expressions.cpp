// The half of the Interpreter that evaluates expressions. statements.cpp has the other half.
#include <array>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"

namespace samovar::jinja {
namespace {

Value call_value(const Value& callee, const Arguments& arguments) {
  if (callee.is(Kind::loop)) {
    if (!callee.as_loop().recursion) fail("only a recursive loop can be called, and only while it runs");
    return callee.as_loop().recursion(arguments);
  }
  if (callee.is(Kind::undefined) && is_mutating_method(callee.spelling())) {
    fail("{} would change a list or dict, which a chat template may not do", quote(callee.spelling()));
  }
  return callee.as_function()(arguments);
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression, Scope& scope) {
  line_ = expression.line;
  Budget::spend();
  const DepthGuard guard(depth_, kDeepestEvaluation, "calls and operations");
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case ExpressionKind::literal:
      return expression.value;
    case ExpressionKind::variable:
      return scope.get(expression.value);
    case ExpressionKind::list:
    case ExpressionKind::tuple:
    case ExpressionKind::dict:
      return evaluate_collection(expression, scope);
    case ExpressionKind::call:
    case ExpressionKind::filter:
    case ExpressionKind::test:
      return evaluate_call(expression, scope);
    case ExpressionKind::compare:
      return evaluate_compare(expression, scope);
    case ExpressionKind::logical_and:
    case ExpressionKind::logical_or: {
      Value left = evaluate(operands[0], scope);
      if (left.is_truthy() == (expression.kind == ExpressionKind::logical_or)) return left;
      return evaluate(operands[1], scope);
    }
    case ExpressionKind::conditional:
      return evaluate(operands[evaluate(operands[0], scope).is_truthy() ? 1 : 2], scope);
    case ExpressionKind::block: {
      Scope inner(&scope);
      return render_body(*expression.macro_def, inner);
    }
    case ExpressionKind::macro:
      return make_macro(*expression.macro_def, scope);
    default:
      return evaluate_operation(expression, scope);
  }
}

// Evaluates the kinds of expression that have a fixed number of operands and do not short-circuit.
Value Interpreter::evaluate_operation(const Expression& expression, Scope& scope) {
  std::array<Value, 4> values;
  for (size_t i = 0; i < expression.operands.size(); ++i) values[i] = evaluate(expression.operands[i], scope);
  line_ = expression.line;
  switch (expression.kind) {
    case ExpressionKind::attribute:
      return get_attribute(values[0], expression.value);
    case ExpressionKind::item:
      return get_item(values[0], values[1]);
    case ExpressionKind::slice:
      return slice_of(values[0], values[1], values[2], values[3]);
    case ExpressionKind::binary:
      return apply_operator(expression.operation, std::move(values[0]), values[1]);
    case ExpressionKind::minus:
    case ExpressionKind::plus:
      if (!values[0].is_number()) values[0].fail_expected("a number");
      return apply_operator(Operator::multiply, values[0],
                            Value::integer(expression.kind == ExpressionKind::minus ? -1 : 1));
    case ExpressionKind::logical_not:
      return Value::boolean(!values[0].is_truthy());
    default:
      abort_on_bug("arguments and links stand only in calls and chains");
  }
}

Value Interpreter::evaluate_collection(const Expression& expression, Scope& scope) {
  List items;
  for (const Expression& operand : expression.operands) items.push(evaluate(operand, scope));
  if (expression.kind != ExpressionKind::dict) {
    return Value(std::move(items), expression.kind == ExpressionKind::list ? Kind::list : Kind::tuple);
  }
  Dict dict;
  for (size_t i = 0; i < items.size(); i += 2) dict.set(items[i], items[i + 1]);
  return Value(std::move(dict));
}

Value Interpreter::evaluate_compare(const Expression& chain, Scope& scope) {
  Value left = evaluate(chain.operands[0], scope);
  for (const Expression& operand : std::span(chain.operands).subspan(1)) {
    Value right = evaluate(operand.operands[0], scope);
    line_ = operand.line;
    if (!apply_operator(operand.operation, left, right).is_truthy()) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

Value Interpreter::evaluate_call(const Expression& call, Scope& scope) {
  const Value subject = evaluate(call.operands[0], scope);
  const Arguments arguments = evaluate_arguments(call, scope);
  line_ = call.line;
  if (call.kind == ExpressionKind::call) {
    Value result = call_value(subject, arguments);
    line_ = call.line;  // a macro's body has changed line_
    return result;
  }
  if (call.builtin == nullptr) {
    fail("the {} {} is not supported", call.kind == ExpressionKind::test ? "test" : "filter",
         quote(call.value.bytes()));
  }
  return (*call.builtin)(subject, arguments);
}

Arguments Interpreter::evaluate_arguments(const Expression& call, Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    if (argument.kind == ExpressionKind::keyword_argument) {
      arguments.keywords.set(argument.value, evaluate(argument.operands[0], scope));
    } else if (argument.kind == ExpressionKind::star_args) {
      const Value all = evaluate(argument.operands[0], scope).to_sequence();
      for (const Value& item : all.items()) arguments.positional.push(item);
    } else if (argument.kind == ExpressionKind::star_kwargs) {
      const Value all = evaluate(argument.operands[0], scope);
      for (const Dict::Entry& entry : all.dict()) arguments.keywords.set(entry.key, entry.value);
    } else {
      arguments.positional.push(evaluate(argument, scope));
    }
  }
  return arguments;
}

}  // namespace samovar::jinja
