// The global functions that every template can call: Jinja's, and raise_exception and strftime_now from transformers.
#pragma once

#include <ctime>
#include <deque>

#include "text/jinja/scope.h"

namespace samovar::jinja {

// The outermost scope of one rendering. It owns the namespace() objects that the template creates, and so must outlive
// every other scope.
class Globals {
 public:
  explicit Globals(std::time_t now);

  const Scope& scope() const { return scope_; }

 private:
  Value make_namespace(const Arguments& arguments);

  Scope scope_{nullptr};
  std::deque<Dict> namespaces_;
  MemoryReservation memory_;
};

}  // namespace samovar::jinja
