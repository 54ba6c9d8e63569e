// A parsed template. It never changes, so any number of threads may run it.
//
// Jinja's many tags come down to a few statements, because a body of statements can stand in an expression:
// {% macro %} assigns a function, {% set %}...{% endset %} assigns a block, and {% call %} and {% filter %} print one.
#pragma once

#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace samovar::jinja {

struct Routine;

// The comments list the operands.
enum class Form : uint8_t {
  literal,
  variable,
  list,          // the items
  tuple,         // the items
  dict,          // keys and values in turn
  attribute,     // the owner
  item,          // owner, key
  slice,         // owner, start, stop, step
  call,          // the function, then its arguments
  filter,        // the subject, then the arguments
  test,          // the subject, then the arguments
  named,         // an argument name=x: x
  spread,        // an argument *x: x
  spread_named,  // an argument **x: x
  binary,        // left, right
  chain,         // as in a < b < c: the first value, then a link for each comparison
  link,          // the right side
  minus,         // the number
  plus,          // the number
  negation,      // the condition
  conjunction,   // left, right
  disjunction,   // left, right
  choice,        // condition, result, other result
  block,         // none; gives what its routine prints
  macro,         // none; gives its routine as a function
};

struct Expression {
  Form form = Form::literal;
  uint32_t line = 0;
  uint32_t height = 1;
  Value value;  // a literal, or the name of a variable, attribute, argument, filter or test
  std::vector<Expression> operands;
  Operator operation = Operator::add;  // of a binary expression or a link
  const Builtin* builtin = nullptr;    // null for an unknown filter or test, which is an error only once it runs
  const Routine* routine = nullptr;
};

struct Statement;
using Body = std::vector<Statement>;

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
  Body otherwise;
};

struct For {
  Expression target;
  Expression source;
  std::optional<Expression> condition;
  bool recursive = false;
  Body body;
  Body otherwise;
};

struct With {
  std::vector<Assignment> assignments;
  Body body;
};

// Where a statement sends the loop around it.
enum class Flow { onward, next_item, leave_loop };

struct Statement {
  std::variant<Output, Assignment, If, For, With, Flow> action;
};

struct Routine {
  struct Parameter {
    Value name;
    std::optional<Expression> fallback;
  };

  Value name;
  std::vector<Parameter> parameters;
  // A macro takes surplus arguments only if it mentions `varargs` or `kwargs`.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  Body body;
};

struct Program {
  Body body;
  std::deque<Routine> routines;  // expressions point into this
};

}  // namespace samovar::jinja
