#include "text/jinja/globals.h"

#include <array>

#include "base/error.h"
#include "base/log.h"
#include "text/jinja/builtin.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"

namespace samovar::jinja {
namespace {

// Builds a Dict from the arguments of Python's dict(): an optional dict or list of pairs, then keyword arguments.
Dict entries_of(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("a dict or namespace is made from at most one unnamed argument");
  Dict result;
  for (const Value& source : arguments.positional) {
    const Value pairs = source.is(Kind::dict) ? Value(source.dict().pairs()) : source.to_sequence();
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) pair.fail_expected("a key and its value");
      result.set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const Dict::Entry& entry : arguments.keywords) result.set(entry.key, entry.value);
  return result;
}

Value dict(const Call& call) { return Value(entries_of(call.arguments)); }

Value range(const Call& call) {
  const bool has_start = call.find("stop") != nullptr;
  const int64_t stop = call.required(has_start ? "stop" : "start").as_integer();
  const int64_t step = call.integer("step", 1);
  if (step == 0) fail("a range's step is zero");
  List numbers;
  for (int64_t number = has_start ? call.required("start").as_integer() : 0;
       step > 0 ? number < stop : number > stop;) {
    if (numbers.size() == kLongestRange) fail("a range has more than {} items", kLongestRange);
    numbers.push(Value::integer(number));
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return Value(std::move(numbers), Kind::range);
}

// jinja2's joiner: a function that returns "" on its first call, and the separator on every later one.
Value joiner(const Call& call) {
  const Value separator = call.find("sep") != nullptr ? call.required("sep") : Value::string(", ");
  const auto next = [separator, used = false](const Arguments&) mutable {
    return std::exchange(used, true) ? separator : Value::string("");
  };
  return Value::function(next, separator);
}

Value raise_exception(const Call& call) {
  constexpr size_t kMaxCharacters = 500;
  const Value message = to_string(call.required("message"));
  const std::string_view shown = message.bytes().substr(0, offset_of_character(message.bytes(), kMaxCharacters));
  fail("the template refuses the conversation: {}", escape_controls(shown));
}

Value strftime_now(const Call& call) {
  const Text& format = call.required("format").text();
  const auto now = static_cast<std::time_t>(call.self.as_integer());
  std::tm local{};
  if (localtime_r(&now, &local) == nullptr) fail("the time {} has no date", now);
  std::array<char, kKiB> buffer{};
  Budget::spend(buffer.size() + format.size());
  // strftime returns 0 both for an empty result and on overflow. The leading space makes 0 mean overflow.
  const size_t size = std::strftime(buffer.data(), buffer.size(), fmt::format(" {}", format.bytes()).c_str(), &local);
  if (size == 0) fail("strftime_now gives more than {}", format_bytes(buffer.size()));
  return Value::string({buffer.data() + 1, size - 1}, format.has_marks() ? Origin::message : Origin::template_itself);
}

// Each is called with the current time as `self`. Only strftime_now uses it.
constexpr Builtin kFunctions[] = {
    {"dict", dict, {kAnyArguments}},
    {"range", range, {"start", "stop", "step"}},
    {"joiner", joiner, {"sep"}},
    {"raise_exception", raise_exception, {"message"}},
    {"strftime_now", strftime_now, {"format"}},
};

}  // namespace

Globals::Globals(std::time_t now) {
  const auto define = [&](std::string_view name, Function function) {
    scope_.set(Value::string(name), Value::function(std::move(function), Value()));
  };
  for (const Builtin& row : kFunctions) {
    define(row.name, [&row, now](const Arguments& arguments) { return row(Value::integer(now), arguments); });
  }
  define("namespace", [this](const Arguments& arguments) { return make_namespace(arguments); });
}

Value Globals::make_namespace(const Arguments& arguments) {
  memory_.grow(sizeof(Dict));
  return Value::name_space(namespaces_.emplace_back(entries_of(arguments)));
}

}  // namespace samovar::jinja
