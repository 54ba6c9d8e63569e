// The half of the Interpreter that runs statements and calls macros. expressions.cpp has the other half.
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

ControlFlow Interpreter::run(const Body& body, Scope& scope, Text& out) {
  const DepthGuard guard(depth_, kDeepestEvaluation, "calls and operations");
  const Overloaded run_one{
      [&](const Output& output) {
        print(evaluate(output.value, scope), out);
        return ControlFlow::normal;
      },
      [&](const Assignment& assignment) {
        assign(assignment.target, evaluate(assignment.value, scope), scope);
        return ControlFlow::normal;
      },
      [&](const For& loop) { return run_loop(loop, evaluate(loop.iterable, scope), 0, scope, out); },
      [&](const If& choice) { return run(choice, scope, out); },
      [&](const With& with) { return run(with, scope, out); },
      [](ControlFlow jump) { return jump; },
  };
  for (const Statement& statement : body) {
    Budget::spend();
    const ControlFlow flow = std::visit(run_one, statement.action);
    if (flow != ControlFlow::normal) return flow;
  }
  return ControlFlow::normal;
}

ControlFlow Interpreter::run(const If& statement, Scope& scope, Text& out) {
  for (const If::Branch& branch : statement.branches) {
    if (evaluate(branch.condition, scope).is_truthy()) return run(branch.body, scope, out);
  }
  return run(statement.else_body, scope, out);
}

ControlFlow Interpreter::run(const With& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (const Assignment& one : statement.assignments) assign(one.target, evaluate(one.value, scope), inner);
  return run(statement.body, inner, out);
}

ControlFlow Interpreter::run_loop(const For& statement, const Value& source, size_t depth, const Scope& scope,
                                  Text& out) {
  const Loop::Condition condition = [&](const Value& item) {
    Scope inner(&scope);
    assign(statement.target, item, inner);
    return evaluate(*statement.condition, inner).is_truthy();
  };
  const Value items = source.to_sequence();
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
  // As in jinja2, the else branch runs unless some iteration reached the end of the body without break or continue.
  bool completed_iteration = false;
  while (std::optional<Value> item = loop->advance()) {
    Scope inner(&scope);
    inner.set(loop_name, Value::loop(loop, items));
    assign(statement.target, std::move(*item), inner);
    const ControlFlow flow = run(statement.body, inner, out);
    if (flow == ControlFlow::break_loop) break;
    if (flow == ControlFlow::normal) completed_iteration = true;
  }
  loop->close();
  Scope inner(&scope);
  return completed_iteration ? ControlFlow::normal : run(statement.else_body, inner, out);
}

void Interpreter::assign(const Expression& target, Value value, Scope& scope) {
  Budget::spend();
  line_ = target.line;
  if (target.kind == ExpressionKind::variable) return scope.set(target.value, std::move(value));
  if (target.kind == ExpressionKind::attribute) {
    return evaluate(target.operands[0], scope).attributes().set(target.value, std::move(value));
  }
  const Value parts = value.to_sequence();
  const size_t count = target.operands.size();
  if (parts.items().size() != count) fail("expected {} values to unpack, but found {}", count, parts.items().size());
  for (size_t i = 0; i < count; ++i) assign(target.operands[i], parts.items()[i], scope);
}

Value Interpreter::render_body(const MacroDef& macro_def, Scope& scope) {
  Text text;
  run(macro_def.body, scope, text);
  return Value(std::move(text));
}

Value Interpreter::make_macro(const MacroDef& macro_def, Scope& scope) {
  const auto call = [this, &macro_def, defining_scope = scope.weak_ref()](const Arguments& arguments) {
    if (defining_scope.expired())
      fail("the macro {} is called after the end of its block", quote(macro_def.name.bytes()));
    Scope inner(defining_scope.lock().get());
    bind_arguments(macro_def, arguments, inner);
    return render_body(macro_def, inner);
  };
  return Value::function(call, Value());
}

// Sets a macro's parameters in `scope`: positional arguments first, then keyword arguments, then default values.
void Interpreter::bind_arguments(const MacroDef& macro_def, const Arguments& arguments, Scope& scope) {
  const List& positional = arguments.positional;
  const std::span<const MacroDef::Parameter> parameters = macro_def.parameters;
  const auto unfilled = parameters.subspan(std::min(positional.size(), parameters.size()));
  Budget::spend(unfilled.size() * arguments.keywords.size());

  List varargs;
  for (size_t i = 0; i < positional.size(); ++i) {
    if (i < parameters.size()) {
      scope.set(parameters[i].name, positional[i]);
    } else {
      varargs.push(positional[i]);
    }
  }
  if (macro_def.takes_varargs) {
    scope.set(Value::string("varargs"), Value(std::move(varargs), Kind::tuple));
  } else if (!varargs.empty()) {
    fail("the macro {} takes at most {} arguments", quote(macro_def.name.bytes()), parameters.size());
  }

  Dict kwargs;
  for (const Dict::Entry& entry : arguments.keywords) {
    const auto is_named = [&](const MacroDef::Parameter& parameter) { return equal(parameter.name, entry.key); };
    if (entry.key.bytes() == "caller" || std::ranges::any_of(unfilled, is_named)) {
      scope.set(entry.key, entry.value);
    } else if (macro_def.takes_kwargs) {
      kwargs.set(entry.key, entry.value);
    } else {
      fail("the macro {} has no free parameter {}", quote(macro_def.name.bytes()), quote(entry.key.bytes()));
    }
  }
  if (macro_def.takes_kwargs) scope.set(Value::string("kwargs"), Value(std::move(kwargs)));

  for (const auto& [name, default_value] : unfilled) {
    Budget::spend();
    if (arguments.keywords.find(name) != nullptr) continue;
    scope.set(name, default_value ? evaluate(*default_value, scope) : Value::undefined(name));
  }
}

}  // namespace samovar::jinja
