// The input is a letter (g for GBNF, r for a regular expression, any other for a JSON schema), a source, a zero byte,
// and bytes to read. A byte that the grammar refuses is replaced by the next one that it allows.
#include <algorithm>

#include "support/fuzzer.h"
#include "text/grammar/earley_recognizer.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/regex.h"

namespace samovar::test {
namespace {

constexpr size_t kMaxBytes = 48;

RuleId add_source(Grammar& grammar, char kind, std::string_view source) {
  if (kind == 'g') return add_gbnf(grammar, source);
  if (kind == 'r') return add_regex(grammar, source);
  Loosened loosened;
  return add_json_schema(grammar, parse_json(source, "The schema"), loosened);
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  const auto seed = [](const std::string& source, const char* text) { return source + '\0' + text; };
  return {
      seed("groot ::= item (\",\" item){0,3} # list\nitem ::= [^a-c\\x00]+ | \"(\" root \")\" | .?", "x,(é),"),
      seed("groot ::= root \"\\u00e9\" | a*\na ::= | [\\n-\\U0001F600]{2,}", "abé"),
      seed(R"(r^(?:a|[^\d\s-]{2,4})+?\.\w*(?<n>\u00e9|.)$)", "axy.z_é"),
      seed(R"(j{"type":"object","properties":{"a":{"enum":[1,"x",null]},"b":{"$ref":"#"}},"required":["a"]})",
           R"({"a":1,"b":{"a":"x"}})"),
      seed(R"(j{"type":"array","prefixItems":[{"type":"integer","minimum":-12,"exclusiveMaximum":340}],"minItems":1,)"
           R"("items":{"type":"number","maximum":2.5}})",
           "[339, 2.25]"),
      seed(R"(j{"anyOf":[{"type":"string","pattern":"^a+b","maxLength":5},{"$ref":"#/$defs/d"}],)"
           R"("$defs":{"d":{"allOf":[{"type":["string","null"]},{"format":"date"}]}}})",
           R"("2024-02-29")"),
      seed(R"(j{"oneOf":[{"const":{"k":[true]}},{"additionalProperties":{"minLength":2},"maxProperties":2}]})",
           R"({"x":"\u00e9y"})")};
}

std::vector<std::string> fuzz_words() {
  return words_in(R"w(::= root {0} {2,} {4294967295} [^ \x \u \U \p{L} \b \D \S (?: (?= \ud83d\ude00 "" () [] {} )w"
                  R"w("$ref":"#", "additionalProperties":false, "allOf": "anyOf": "oneOf": "const": "enum": "not": )w"
                  R"w("items": "maxItems":0, "minItems":3, "minLength":2, "minProperties":1, "multipleOf":10, )w"
                  R"w("exclusiveMinimum":0, "patternProperties": "propertyNames": "uniqueItems":true, "boolean" )w"
                  R"w("integer" "number" date-time duration email uuid true false null 1e308 1e-320 -0.0 0.5 ~1 %25 )w"
                  R"w(9223372036854775807 -9223372036854775808 18446744073709551615)w");
}

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const char kind = input.front();
  input.remove_prefix(1);
  const auto grammar = std::make_shared<Grammar>();
  grammar->finish(add_source(*grammar, kind, take_field(input)));

  EarleyRecognizer recognizer(grammar);
  EarleyRecognizer::State state = recognizer.start();
  const auto is_alive = [](EarleyRecognizer::State next) { return next != EarleyRecognizer::State::dead; };
  for (const char wanted : input.substr(0, kMaxBytes)) {
    const EarleyRecognizer::Row& row = recognizer.row(state);
    if (std::ranges::none_of(row, is_alive)) {
      ensure(recognizer.is_complete(state), "a text that is allowed so far can be ended");
      return;
    }
    auto byte = static_cast<uint8_t>(wanted);
    while (!is_alive(row[byte])) ++byte;
    state = row[byte];
    if (byte % 16 == 0) state = recognizer.collect_garbage(state);
  }
}

}  // namespace samovar::test
