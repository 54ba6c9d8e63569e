#include "text/jinja/template.h"

#include "base/error.h"
#include "text/jinja/globals.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace samovar::jinja {
namespace {

[[noreturn]] void fail_in(std::string_view name, std::string_view problem) {
  const bool is_sentence = problem.ends_with('.') || problem.ends_with('!') || problem.ends_with('?');
  fail("{}, {}{}", name, problem, is_sentence ? "" : ".");
}

}  // namespace

Template::Template(std::string name, std::string_view source) : name_(std::move(name)) {
  if (source.size() > kLargestSource) {
    fail("{} is larger than {}, the limit for a template.", name_, format_bytes(kLargestSource));
  }
  try {
    program_ = std::make_shared<const Program>(parse(tokenize(source)));
  } catch (const Error& error) {
    fail_in(name_, error.what());
  }
}

MarkedText Template::render(const Dict& variables, const RenderOptions& options) const {
  const Budget budget(options.limits);
  Globals globals(options.now.value_or(std::time(nullptr)));
  Scope scope(&globals.scope());
  for (const Dict::Entry& entry : variables) scope.set(entry.key, entry.value);
  try {
    return Interpreter().render(*program_, scope).finish();
  } catch (const Error& error) {
    fail_in(name_, error.what());
  }
}

}  // namespace samovar::jinja
