// A lexical scope: the variables of a template's top level, of one loop iteration, or of one macro call. Look-ups walk
// outward through the enclosing scopes. Assignments go to the innermost scope, and end with it.
#pragma once

#include <memory>

#include "text/jinja/value.h"

namespace samovar::jinja {

class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(const Value& name, Value value) { variables_.set(name, std::move(value)); }

  Value get(const Value& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      if (const Value* found = scope->variables_.find(name.bytes())) return *found;
    }
    return Value::undefined(name);
  }

  // Returns a pointer that expires when the scope ends. A macro refers to its defining scope this way: that scope holds
  // the macro, so a strong reference would be a cycle.
  std::weak_ptr<const Scope> weak_ref() {
    if (!self_) self_ = std::shared_ptr<const Scope>(this, [](const Scope*) {});
    return self_;
  }

 private:
  const Scope* outer_;
  Dict variables_;
  std::shared_ptr<const Scope> self_;  // owns nothing; only backs weak_ref()
};

}  // namespace samovar::jinja
