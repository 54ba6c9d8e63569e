// The abstract syntax tree (AST) of a template. It is immutable after parsing, so any number of threads may run it.
//
// Jinja's many tags reduce to a few statements, because an expression can hold a body of statements. {% macro %} is an
// assignment of a macro, and {% set %}...{% endset %} an assignment of a block. {% call %} outputs a call that takes a
// macro, and {% filter %} outputs a filtered block.
#pragma once

#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace samovar::jinja {

struct MacroDef;

// The kinds of expression. Each comment lists the node's operands.
enum class ExpressionKind : uint8_t {
  literal,
  variable,
  list,              // the items
  tuple,             // the items
  dict,              // key, value, key, value ...
  attribute,         // object.name: the object
  item,              // object[key]: object, key
  slice,             // object, start, stop, step
  call,              // the function, then its arguments
  filter,            // the subject, then the arguments
  test,              // the subject, then the arguments
  keyword_argument,  // the argument name=x: x
  star_args,         // the argument *x: x
  star_kwargs,       // the argument **x: x
  binary,            // left, right
  compare,           // a < b < c: a, then one compare_operand for each operator
  compare_operand,   // one `< b` of a compare: b
  minus,             // the number
  plus,              // the number
  logical_not,       // the condition
  logical_and,       // left, right
  logical_or,        // left, right
  conditional,       // `a if condition else b`: condition, a, b
  block,             // no operands; evaluates to the output of macro_def's body
  macro,             // no operands; evaluates to a function that runs macro_def
};

struct Expression {
  ExpressionKind kind = ExpressionKind::literal;
  uint32_t line = 0;
  uint32_t height = 1;  // of the subtree rooted here
  Value value;          // a literal, or the name of a variable, attribute, argument, filter or test
  std::vector<Expression> operands;
  Operator operation = Operator::add;   // only for binary and compare_operand
  const Builtin* builtin = nullptr;     // a filter or test; null if unknown, which is an error only if it runs
  const MacroDef* macro_def = nullptr;  // only for block and macro
};

struct Statement;
using Body = std::vector<Statement>;

// {{ value }}, or literal text.
struct Output {
  Expression value;
};

struct Assignment {
  Expression target;  // a variable, a namespace's attribute, or a tuple of targets
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Body body;
  };
  std::vector<Branch> branches;
  Body else_body;
};

struct For {
  Expression target;
  Expression iterable;
  std::optional<Expression> condition;  // the loop filter, as in `for x in xs if x`
  bool recursive = false;
  Body body;
  Body else_body;
};

struct With {
  std::vector<Assignment> assignments;
  Body body;
};

// How a statement ended. As a statement itself, it is {% continue %} or {% break %}.
enum class ControlFlow { normal, continue_loop, break_loop };

struct Statement {
  std::variant<Output, Assignment, If, For, With, ControlFlow> action;
};

// The definition of a macro. The body of a block is stored as a macro without a name or parameters.
struct MacroDef {
  struct Parameter {
    Value name;
    std::optional<Expression> default_value;
  };

  Value name;
  std::vector<Parameter> parameters;
  // As in jinja2, a macro accepts extra arguments only if its body uses `varargs` or `kwargs`.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  Body body;
};

struct Program {
  Body body;
  std::deque<MacroDef> macro_defs;  // a deque, because expressions point to its elements
};

}  // namespace samovar::jinja
