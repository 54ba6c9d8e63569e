// Jinja's built-in tests: the predicates that follow `is`, as in `x is defined`.
#include "text/jinja/builtin.h"
#include "text/jinja/characters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace samovar::jinja {
namespace {

template <Kind... kinds>
Value is_one_of(const Call& call) {
  return Value::boolean((call.self.is(kinds) || ...));
}

template <Operator operation>
Value compares(const Call& call) {
  return apply_operator(operation, call.self, call.required("other"));
}

Value has_remainder(const Value& value, const Value& divisor, int64_t remainder) {
  return Value::boolean(equal(apply_operator(Operator::modulo, value, divisor), Value::integer(remainder)));
}

template <int64_t remainder>
Value has_parity(const Call& call) {
  return has_remainder(call.self, Value::integer(2), remainder);
}

Value divisible(const Call& call) { return has_remainder(call.self, call.required("num"), 0); }

template <bool truth>
Value is_exactly(const Call& call) {
  return Value::boolean(call.self.is_same_object(Value::boolean(truth)));
}

Value same_as(const Call& call) { return Value::boolean(call.self.is_same_object(call.required("other"))); }

Value defined(const Call& call) { return Value::boolean(!call.self.is(Kind::undefined)); }

template <bool (*holds)(std::string_view)>
Value test_as_string(const Call& call) {
  return Value::boolean(holds(to_string(call.self).bytes()));
}

template <const Builtin* (*find)(std::string_view)>
Value is_builtin_name(const Call& call) {
  return Value::boolean(call.self.is_string() && find(call.self.bytes()) != nullptr);
}

// jinja2's Undefined has __call__, __len__ and __iter__, so it passes `callable`, `sequence` and `iterable`.
constexpr Builtin kTests[] = {
    {"defined", defined},
    {"undefined", is_one_of<Kind::undefined>},
    {"none", is_one_of<Kind::none>},
    {"boolean", is_one_of<Kind::boolean>},
    {"integer", is_one_of<Kind::integer>},
    {"float", is_one_of<Kind::real>},
    {"number", is_one_of<Kind::boolean, Kind::integer, Kind::real>},
    {"string", is_one_of<Kind::string, Kind::markup>},
    {"escaped", is_one_of<Kind::markup>},
    {"mapping", is_one_of<Kind::dict>},
    {"sequence",
     is_one_of<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
    {"iterable", is_one_of<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range,
                           Kind::dict, Kind::view, Kind::generator, Kind::loop>},
    {"callable", is_one_of<Kind::undefined, Kind::function, Kind::loop>},
    {"true", is_exactly<true>},
    {"false", is_exactly<false>},
    {"sameas", same_as, {"other"}},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"divisibleby", divisible, {"num"}},
    {"lower", test_as_string<is_all_lower>},
    {"upper", test_as_string<is_all_upper>},
    {"filter", is_builtin_name<find_filter>},
    {"test", is_builtin_name<find_test>},
    {"in", compares<Operator::in>, {"other"}},
    {"==", compares<Operator::equal>, {"other"}},
    {"eq", compares<Operator::equal>, {"other"}},
    {"equalto", compares<Operator::equal>, {"other"}},
    {"!=", compares<Operator::not_equal>, {"other"}},
    {"ne", compares<Operator::not_equal>, {"other"}},
    {"<", compares<Operator::less>, {"other"}},
    {"lt", compares<Operator::less>, {"other"}},
    {"lessthan", compares<Operator::less>, {"other"}},
    {"<=", compares<Operator::less_or_equal>, {"other"}},
    {"le", compares<Operator::less_or_equal>, {"other"}},
    {">", compares<Operator::greater>, {"other"}},
    {"gt", compares<Operator::greater>, {"other"}},
    {"greaterthan", compares<Operator::greater>, {"other"}},
    {">=", compares<Operator::greater_or_equal>, {"other"}},
    {"ge", compares<Operator::greater_or_equal>, {"other"}},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_in(kTests, name); }

}  // namespace samovar::jinja
