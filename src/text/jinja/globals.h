// The functions that every template can call: Jinja's, and transformers' raise_exception and strftime_now.
#pragma once

#include <ctime>
#include <deque>

#include "text/jinja/scope.h"

namespace samovar::jinja {

// One rendering has one. It owns the namespaces that the template makes, and so must outlive every other scope.
class Globals {
 public:
  explicit Globals(std::time_t now);

  const Scope& scope() const { return scope_; }

 private:
  Value make_namespace(const Arguments& arguments);

  Scope scope_{nullptr};
  std::deque<Dict> namespaces_;
  Reservation memory_;
};

}  // namespace samovar::jinja
