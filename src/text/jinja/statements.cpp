#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"

namespace samovar::jinja {

Text Interpreter::render(const Program& program, Scope& scope) {
  Text out;
  try {
    run(program.body, scope, out);
  } catch (const Error& error) {
    fail("line {}: {}", line_, error.what());
  }
  return out;
}

Flow Interpreter::run(const Body& body, Scope& scope, Text& out) {
  const Nesting nesting(depth_, kDeepestEvaluation, "calls and operations");
  const Overloaded run_one{
      [&](const Output& output) {
        print(evaluate(output.value, scope), out);
        return Flow::onward;
      },
      [&](const Assignment& assignment) {
        assign(assignment.target, evaluate(assignment.value, scope), scope);
        return Flow::onward;
      },
      [&](const For& loop) { return run_loop(loop, evaluate(loop.source, scope), 0, scope, out); },
      [&](const If& choice) { return run(choice, scope, out); },
      [&](const With& with) { return run(with, scope, out); },
      [](Flow jump) { return jump; },
  };
  for (const Statement& statement : body) {
    Budget::spend();
    const Flow flow = std::visit(run_one, statement.action);
    if (flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Flow Interpreter::run(const If& statement, Scope& scope, Text& out) {
  for (const If::Branch& branch : statement.branches) {
    if (evaluate(branch.condition, scope).is_true()) return run(branch.body, scope, out);
  }
  return run(statement.otherwise, scope, out);
}

Flow Interpreter::run(const With& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (const Assignment& one : statement.assignments) assign(one.target, evaluate(one.value, scope), inner);
  return run(statement.body, inner, out);
}

Flow Interpreter::run_loop(const For& statement, const Value& source, size_t depth, const Scope& scope, Text& out) {
  const Loop::Condition condition = [&](const Value& item) {
    Scope inner(&scope);
    assign(statement.target, item, inner);
    return evaluate(*statement.condition, inner).is_true();
  };
  const Value items = source.iterated();
  const auto loop = std::make_shared<Loop>(items, statement.condition ? condition : nullptr, depth);
  if (statement.recursive) {
    loop->recursion = [&](const Arguments& arguments) {
      if (arguments.positional.size() != 1) fail("loop takes one argument, the items to go through");
      Text text;
      run_loop(statement, arguments.positional[0], depth + 1, scope, text);
      return Value(std::move(text));
    };
  }
  const Value loop_name = Value::string("loop");
  bool completed_a_pass = false;  // in jinja2, a pass that ends in break or continue does not keep `else` from running
  while (std::optional<Value> item = loop->advance()) {
    Scope inner(&scope);
    inner.set(loop_name, Value::loop(loop, items));
    assign(statement.target, std::move(*item), inner);
    const Flow flow = run(statement.body, inner, out);
    if (flow == Flow::leave_loop) break;
    if (flow == Flow::onward) completed_a_pass = true;
  }
  loop->close();
  Scope inner(&scope);
  return completed_a_pass ? Flow::onward : run(statement.otherwise, inner, out);
}

void Interpreter::assign(const Expression& target, Value value, Scope& scope) {
  Budget::spend();
  line_ = target.line;
  if (target.form == Form::variable) return scope.set(target.value, std::move(value));
  if (target.form == Form::attribute) {
    return evaluate(target.operands[0], scope).attributes().set(target.value, std::move(value));
  }
  const Value parts = value.iterated();
  const size_t count = target.operands.size();
  if (parts.items().size() != count) fail("expected {} values to unpack, but found {}", count, parts.items().size());
  for (size_t i = 0; i < count; ++i) assign(target.operands[i], parts.items()[i], scope);
}

Value Interpreter::printed_by(const Routine& routine, Scope& scope) {
  Text text;
  run(routine.body, scope, text);
  return Value(std::move(text));
}

Value Interpreter::make_macro(const Routine& routine, Scope& scope) {
  const auto call = [this, &routine, home = scope.watch()](const Arguments& arguments) {
    if (home.expired()) fail("the macro {} is called after the end of its block", quote(routine.name.bytes()));
    Scope inner(home.lock().get());
    bind_arguments(routine, arguments, inner);
    return printed_by(routine, inner);
  };
  return Value::function(call, Value());
}

void Interpreter::bind_arguments(const Routine& routine, const Arguments& arguments, Scope& scope) {
  const List& positional = arguments.positional;
  const std::span<const Routine::Parameter> parameters = routine.parameters;
  const auto unfilled = parameters.subspan(std::min(positional.size(), parameters.size()));
  Budget::spend(unfilled.size() * arguments.named.size());

  List varargs;
  for (size_t i = 0; i < positional.size(); ++i) {
    i < parameters.size() ? scope.set(parameters[i].name, positional[i]) : varargs.push(positional[i]);
  }
  if (routine.takes_varargs) {
    scope.set(Value::string("varargs"), Value(std::move(varargs), Kind::tuple));
  } else if (!varargs.empty()) {
    fail("the macro {} takes at most {} arguments", quote(routine.name.bytes()), parameters.size());
  }

  Dict kwargs;
  for (const Dict::Entry& entry : arguments.named) {
    const auto is_named = [&](const Routine::Parameter& parameter) { return equal(parameter.name, entry.key); };
    if (entry.key.bytes() == "caller" || std::ranges::any_of(unfilled, is_named)) {
      scope.set(entry.key, entry.value);
    } else if (routine.takes_kwargs) {
      kwargs.set(entry.key, entry.value);
    } else {
      fail("the macro {} has no free parameter {}", quote(routine.name.bytes()), quote(entry.key.bytes()));
    }
  }
  if (routine.takes_kwargs) scope.set(Value::string("kwargs"), Value(std::move(kwargs)));

  for (const auto& [name, fallback] : unfilled) {
    Budget::spend();
    if (arguments.named.find(name) != nullptr) continue;
    scope.set(name, fallback ? evaluate(*fallback, scope) : Value::undefined(name));
  }
}

}  // namespace samovar::jinja
