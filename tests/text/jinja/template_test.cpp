// Tests what cannot be compared with jinja2: the marks on message text, the resource limits, and error messages.
#include "text/jinja/template.h"

#include <thread>

#include "support/files.h"

namespace samovar::jinja {
namespace {

using testing::HasSubstr;

// Renders with `message` as the variable `m`, and wraps each marked range of the output in « and ».
std::string render_marked(const Template& compiled, std::string_view message) {
  Dict variables;
  variables.set(Value::string("m"), Value::string(message, Origin::message));
  MarkedText output = compiled.render(variables);
  for (auto mark = output.from_messages.rbegin(); mark != output.from_messages.rend(); ++mark) {
    output.text.insert(mark->end, "»").insert(mark->begin, "«");
  }
  return output.text;
}

std::string render_marked(std::string_view source, std::string_view message = "a b") {
  return render_marked(Template("t", source), message);
}

std::string error_in(std::string_view source, Limits limits = {}) {
  return test::error_of([&] { Template("t", source).render({}, {.limits = limits}); });
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Marks, SurviveConcatenationAndSlicing) {
  EXPECT_EQ(render_marked("{{ '<' + m ~ '>' }}{{ m }}{{ m * 2 }}"), "<«a b»>«a ba ba b»");
  EXPECT_EQ(render_marked("{{ '<' + m + '>' }}", ""), "<>");
  EXPECT_EQ(render_marked("{{ ('<é' + m + '>')[1:4] }}|{{ ('<' + m)[::-1] }}|{{ m[0] }}"), "é«a »|«b a»<|«a»");
  EXPECT_EQ(render_marked("{{ ('<' + m + '>').split() | join('-') }}|{{ m.partition(' ')[2] }}"), "<«a»-«b»>|«b»");
  EXPECT_EQ(render_marked("{{ (' ' + m) | trim }}|{% for c in m.strip() %}{{ c }},{% endfor %}", " ab "),
            "«ab»|«a»,«b»,");
}

TEST(Marks, SurviveFiltersAndFormatting) {
  EXPECT_EQ(render_marked("{{ ('x' + m) | upper }}", "ßa"), "X«SSA»");
  EXPECT_EQ(render_marked("{{ m | replace(' ', '_') }}|{{ '<x>'.replace('x', m) }}"), "«a»_«b»|<«a b»>");
  EXPECT_EQ(render_marked("{{ m | indent(1) }}|{{ m | e }}", "a\n<"), "«a»\n «<»|«a\n&lt;»");
  EXPECT_EQ(render_marked("{{ '<%4s>' % m }}{{ '<{}>'.format(m) }}{{ m.format('x') }}", "a{}"), "< «a{}»><«a{}»>«a»x");
  EXPECT_EQ(render_marked("{{ strftime_now(m) }}", "<%%>"), "«<%>»");
}

TEST(Marks, CoverEscapesButNotThePunctuationOfPrintedValues) {
  EXPECT_EQ(render_marked("{{ {m: ['x', m]} | tojson }}", "\"\n"), R"({"«\"\n»": ["x", "«\"\n»"]})");
  EXPECT_EQ(render_marked("{{ [m] }}{{ m | tojson(true) }}", "é\t"), R"(['«é\t»']"«\u00e9\t»")");
}

TEST(Marks, PassThroughMacrosBlocksAndNamespaces) {
  EXPECT_EQ(
      render_marked("{% macro f(x) %}<{{ x }}>{% endmacro %}{% set ns = namespace() %}"
                    "{% set ns.text | upper %}{{ f(m) }}{% endset %}{% generation %}{{ ns.text }}{% endgeneration %}"),
      "<«A B»>");
}

TEST(Errors, NameTheLineOfTheOperation) {
  EXPECT_EQ(error_in("a\r\n{# b\n #}\n{{ 'x'\n + 1\n }}"), "t, line 5: an integer cannot be added to a string.");
  EXPECT_EQ(error_in("{% macro f() %}\n{{ a.b }}\n{% endmacro %}\n{{ f() }}"),
            "t, line 2: the undefined 'a' has no attributes or items.");
  EXPECT_EQ(error_in("\n{% if 1 %}\nx\ny {{ 1 }}"), "t, line 4: the block from line 2 has no 'endif'.");
  EXPECT_EQ(error_in("\n{{ raise_exception('No\nway!') }}"),
            R"(t, line 2: the template refuses the conversation: No\x0Away!)");
  EXPECT_THAT(error_in("{{ [].append(1) }}"), HasSubstr("'append' would change a list or dict"));
  EXPECT_THAT(error_in("{{ 2 ** 64 }}"), HasSubstr("beyond 64 bits"));
}

TEST(Errors, MacrosAndLoopsCannotBeCalledAfterTheirScopeEnds) {
  const std::string start = "{% set ns = namespace() %}{% for x in [1] recursive %}";
  EXPECT_THAT(error_in(start + "{% macro f() %}{% endmacro %}{% set ns.f = f %}{% endfor %}{{ ns.f() }}"),
              HasSubstr("after the end of its block"));
  EXPECT_THAT(error_in(start + "{% set ns.f = loop %}{% endfor %}{{ ns.f([]) }}"), HasSubstr("only while it runs"));
}

TEST(Limits, StopDeepSyntax) {
  for (const char* piece : {"(", "[", "-", "not ", "f(", "1 if 1 else "}) {
    EXPECT_THAT(error_in("{{ " + repeated(piece, 10'000) + "1 }}"), HasSubstr("nest more than 40 deep")) << piece;
  }
  for (const char* piece : {"+ 1", ".a", "| abs", " or 1", "()"}) {
    EXPECT_THAT(error_in("{{ a" + repeated(piece, 10'000) + " }}"), HasSubstr("nest more than 600 deep")) << piece;
  }
  EXPECT_THAT(error_in(repeated("{% if 1 %}", 10'000)), HasSubstr("blocks nest more than 40 deep"));
  EXPECT_THAT(error_in(std::string(kLargestSource + 1, 'x')), HasSubstr("the limit for a template"));
}

TEST(Limits, StopEndlessRecursion) {
  EXPECT_THAT(error_in("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), HasSubstr("nest more than 600 deep"));
  EXPECT_THAT(error_in("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"), HasSubstr("more than 600 deep"));
  const std::string start = "{% set ns = namespace(x=1) %}";
  EXPECT_THAT(error_in(start + "{% for i in range(999) %}{% set ns.x = [ns.x] %}{% endfor %}"),
              HasSubstr("values nest more than 128 deep"));
  EXPECT_THAT(error_in(start + "{% set ns.x = ns %}{{ ns }}"), HasSubstr("values nest"));
}

TEST(Limits, StopLongWorkAndLargeOutput) {
  const std::string loops = "{% for i in range(9999) %}{% for j in range(9999) %}{{ i }}{% endfor %}{% endfor %}";
  EXPECT_THAT(error_in(loops, {.steps = 100'000}), HasSubstr("more than 100000 steps"));
  EXPECT_THAT(error_in(loops, {.memory = kMiB}), HasSubstr("of memory"));
  EXPECT_THAT(error_in("{{ 'x'.center(2 ** 40) }}"), HasSubstr("the output grows beyond 128"));
  EXPECT_THAT(error_in("{{ range(2 ** 62) }}"), HasSubstr("more than 100000 items"));
}

TEST(Limits, CountOnlyMemoryThatIsStillInUse) {
  EXPECT_EQ(error_in("{% for i in range(999) %}{% set x = 'x' * 999 %}{% endfor %}", {.memory = 64 * kKiB}),
            "no error");
}

TEST(Template, RendersOnSeveralThreadsAtOnce) {
  const Template compiled("t", "{% for i in range(500) %}{{ '<' + m }}{% endfor %}");
  std::vector<std::thread> threads;
  for (const std::string message : {"a", "b", "c"}) {
    threads.emplace_back(
        [&, message] { EXPECT_EQ(render_marked(compiled, message), repeated("<«" + message + "»", 500)); });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace samovar::jinja
