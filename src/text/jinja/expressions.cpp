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
  if (callee.is(Kind::undefined) && is_changing_method(callee.spelling())) {
    fail("{} would change a list or dict, which a chat template may not do", quote(callee.spelling()));
  }
  return callee.as_function()(arguments);
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression, Scope& scope) {
  line_ = expression.line;
  Budget::spend();
  const Nesting nesting(depth_, kDeepestEvaluation, "calls and operations");
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.form) {
    case Form::literal:
      return expression.value;
    case Form::variable:
      return scope.get(expression.value);
    case Form::list:
    case Form::tuple:
    case Form::dict:
      return evaluate_collection(expression, scope);
    case Form::call:
    case Form::filter:
    case Form::test:
      return evaluate_call(expression, scope);
    case Form::chain:
      return evaluate_chain(expression, scope);
    case Form::conjunction:
    case Form::disjunction: {
      Value left = evaluate(operands[0], scope);
      if (left.is_true() == (expression.form == Form::disjunction)) return left;
      return evaluate(operands[1], scope);
    }
    case Form::choice:
      return evaluate(operands[evaluate(operands[0], scope).is_true() ? 1 : 2], scope);
    case Form::block: {
      Scope inner(&scope);
      return printed_by(*expression.routine, inner);
    }
    case Form::macro:
      return make_macro(*expression.routine, scope);
    default:
      return evaluate_operation(expression, scope);
  }
}

// The forms that have a fixed number of operands and need them all.
Value Interpreter::evaluate_operation(const Expression& expression, Scope& scope) {
  std::array<Value, 4> values;
  for (size_t i = 0; i < expression.operands.size(); ++i) values[i] = evaluate(expression.operands[i], scope);
  line_ = expression.line;
  switch (expression.form) {
    case Form::attribute:
      return attribute_of(values[0], expression.value);
    case Form::item:
      return item_of(values[0], values[1]);
    case Form::slice:
      return slice_of(values[0], values[1], values[2], values[3]);
    case Form::binary:
      return operate(expression.operation, std::move(values[0]), values[1]);
    case Form::minus:
    case Form::plus:
      if (!values[0].is_number()) values[0].fail_expected("a number");
      return operate(Operator::multiply, values[0], Value::integer(expression.form == Form::minus ? -1 : 1));
    case Form::negation:
      return Value::boolean(!values[0].is_true());
    default:
      abort_on_bug("arguments and links stand only in calls and chains");
  }
}

Value Interpreter::evaluate_collection(const Expression& expression, Scope& scope) {
  List items;
  for (const Expression& operand : expression.operands) items.push(evaluate(operand, scope));
  if (expression.form != Form::dict) {
    return Value(std::move(items), expression.form == Form::list ? Kind::list : Kind::tuple);
  }
  Dict dict;
  for (size_t i = 0; i < items.size(); i += 2) dict.set(items[i], items[i + 1]);
  return Value(std::move(dict));
}

Value Interpreter::evaluate_chain(const Expression& chain, Scope& scope) {
  Value left = evaluate(chain.operands[0], scope);
  for (const Expression& link : std::span(chain.operands).subspan(1)) {
    Value right = evaluate(link.operands[0], scope);
    line_ = link.line;
    if (!operate(link.operation, left, right).is_true()) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

Value Interpreter::evaluate_call(const Expression& call, Scope& scope) {
  const Value subject = evaluate(call.operands[0], scope);
  const Arguments arguments = evaluate_arguments(call, scope);
  line_ = call.line;
  if (call.form == Form::call) {
    Value result = call_value(subject, arguments);
    line_ = call.line;  // a macro has run other lines
    return result;
  }
  if (call.builtin == nullptr) {
    fail("the {} {} is not supported", call.form == Form::test ? "test" : "filter", quote(call.value.bytes()));
  }
  return (*call.builtin)(subject, arguments);
}

Arguments Interpreter::evaluate_arguments(const Expression& call, Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    if (argument.form == Form::named) {
      arguments.named.set(argument.value, evaluate(argument.operands[0], scope));
    } else if (argument.form == Form::spread) {
      const Value all = evaluate(argument.operands[0], scope).iterated();
      for (const Value& item : all.items()) arguments.positional.push(item);
    } else if (argument.form == Form::spread_named) {
      const Value all = evaluate(argument.operands[0], scope);
      for (const Dict::Entry& entry : all.dict()) arguments.named.set(entry.key, entry.value);
    } else {
      arguments.positional.push(evaluate(argument, scope));
    }
  }
  return arguments;
}

}  // namespace samovar::jinja
