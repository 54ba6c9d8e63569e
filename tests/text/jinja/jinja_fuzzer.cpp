// The input is a template, which is rendered with a short conversation.
#include "support/fuzzer.h"
#include "text/jinja/template.h"

namespace samovar::test {
namespace {

using jinja::Value;

jinja::Dict conversation() {
  jinja::List messages;
  for (const char* role : {"user", "assistant"}) {
    jinja::Dict message;
    message.set(Value::string("role"), Value::string(role));
    message.set(Value::string("content"), Value::string(" Aß, <中>\n😀 ", jinja::Origin::message));
    messages.push(Value(std::move(message)));
  }
  jinja::Dict variables;
  variables.set(Value::string("messages"), Value(std::move(messages)));
  variables.set(Value::string("s"), Value::string("é %s {} İ\tb\r\n", jinja::Origin::message));
  variables.set(Value::string("big"), Value::integer(INT64_MAX));
  variables.set(Value::string("low"), Value::integer(INT64_MIN));
  return variables;
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  return {
      "{% for m in messages if m.role %}{{ loop.index ~ m['content'][1:-1:2] }}{% else %}-{% endfor %}",
      "{%- set n = namespace(a=[]) -%}{% set n.a = n.a + [1, (2, s)] %}{{ n.a | tojson(indent=2) }}{# c #}",
      "{% macro f(a, b=2) %}{{ f(a - 1) if a > 0 else b }}{% endmacro %}{{ f(3) }}{% raw %}{{{% endraw %}",
      "{% set x %}{% filter upper %}{{ s }}{% endfilter %}{% endset %}{{ x.split(' ', 1) | join('\\u00e9') }}",
      "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | list | sort | first }}",
      "{{ '%5.2f %-3s %x' % (1.5, s, 7) }}{{ '{0:>4} {a!r}'.format(1, a=s) }}{{ strftime_now('%d %b') }}",
      "{{ 7 // 2 + 7 % -3 * 2 ** 3 - 1e3 / 4 }}{{ range(1, 9, 2)[::-1] | sum }}{{ 2.55 | round(1) }}{{ '1' | int }}",
      "{{ s | indent(2) | truncate(9) | center(20) | replace('b', s, 1) | title | e }}{{ s.zfill(3) * 2 }}",
      "{% for k, v in {'a': 1, 2: none} | items %}{% if v is none %}{% break %}{% endif %}{% endfor %}",
      "{% for k in s %}{{ loop.cycle(k, 1) }}{% endfor %}{{ s | batch(2) | reverse | list }}",
      "{{ s.find('b', 1, 9) }}{{ 4 is divisibleby 2 }}"};
}

std::vector<std::string> fuzz_words() {
  return words_in(
      "{{ }} {% %} {%- -%} big low -1 1e999 0x 0.0 none true not and or in is if elif else for set call continue "
      "recursive generation loop .previtem .revindex caller() varargs kwargs dict( range( joiner( namespace( ** // "
      "[::-1] (big) (low) [low:big] |abs |batch( |capitalize |center( |default( |dictsort |first |float |format( "
      "|indent( |int |items |join |last |length |list |lower |map( |max |min |reject( |replace( |reverse |round( "
      "|safe |select( |sort |string |sum |tojson |trim |truncate( |unique |wordcount .count( .endswith( .find( "
      ".format( .get( .index( .keys() .ljust( .lstrip( .partition( .removeprefix( .rfind( .rjust( .rsplit( "
      ".splitlines() .startswith( .values() .zfill( %c %*d %(a)s %e %g {:,} \\x \\U sameas divisibleby");
}

void fuzz(std::string_view input) {
  const jinja::RenderOptions options{.now = 0, .limits = {.steps = 20'000, .memory = kMiB}};
  const MarkedText output = jinja::Template("template", input).render(conversation(), options);
  size_t from = 0;
  for (const ByteRange mark : output.from_messages) {
    ensure(from <= mark.begin && mark.begin < mark.end && mark.end <= output.text.size(), "marks are in order");
    from = mark.end + 1;
  }
}

}  // namespace samovar::test
