// The variables of a template's top level, of one pass through a loop, or of one call of a macro. Assignments go to the
// innermost scope, and so end with it.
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

  // Expires with the scope. A macro holds this, since owning the scope that holds the macro would be a cycle.
  std::weak_ptr<const Scope> watch() {
    if (!self_) self_ = std::shared_ptr<const Scope>(this, [](const Scope*) {});
    return self_;
  }

 private:
  const Scope* outer_;
  Dict variables_;
  std::shared_ptr<const Scope> self_;
};

}  // namespace samovar::jinja
