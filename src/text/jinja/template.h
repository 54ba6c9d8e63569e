// A Jinja template, run as transformers runs chat templates. The output says which of its bytes stem from strings that
// were marked as coming from messages. No template can read a file, hang, or exhaust the memory or the stack.
#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace samovar::jinja {

struct Program;

struct RenderOptions {
  std::optional<std::time_t> now;  // what strftime_now sees, in place of the clock
  Limits limits;
};

// Cheap to copy. Any number of threads may render at once. Errors read "NAME, line N: what is wrong."
class Template {
 public:
  Template(std::string name, std::string_view source);

  MarkedText render(const Dict& variables, const RenderOptions& options = {}) const;

 private:
  std::string name_;
  std::shared_ptr<const Program> program_;
};

}  // namespace samovar::jinja
