"""The Jinja language, compared with the environment in which transformers runs chat templates."""

import random
import subprocess
import warnings

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

VARIABLES = r"""{% set s = ' Héllo, wörld 😀\n<b>"it\'s"</b>\t' %}{% set n = [3, 1, 2] %}
{%- set d = {'b': 1, 'A': [1.5, none, true], 'items': {}, 'é': '\x01\\'} %}
{%- set rows = [{'k': 'x', 'v': 2}, {'k': 'Y', 'v': 1}, {'k': 'x'}] %}"""

# Each line holds expressions, with two spaces between them.
EXPRESSIONS = r"""
1_000 + 0x1F + 0o7 + 0b11  1.5e3  1e16  1e-5  2.50
'a' "b"  '\101\x41\u00e9\U0001F600\q'  ()  (1,)  1, 2  {'a': {'b': {}}}
1 + 2 * 3  2 ** 3 ** 2  -n[0] ** 2  7 // -2  -7 % 3  7 / 2
7.5 // 2  2 ** -1  1 ~ 2 * 3  -n[0] | abs  +true  n * 2  '-' * 3
1 < 2 < 3  3 > 2 > 2  1 == 1.0  n < [3, 2]  2 not in n  'b' in d  'll' in s  1 in missing  not 1 == 2  n == (3, 1, 2)
0 or 'x'  1 and []  'a' if 0  'a' if 0 else 'b' if 1 else 'c'  missing or none  missing ~ 1  missing == missing
n[-1]  n[9]  n.0  [[1, 2]].0.1  n[1:]  n[::-1]  n[:-1:2]  n[:]
s[2]  s[-5:]  s[::-2]  s[20:3]  d.b  d['items']  d.c  none.x
s  [s]  d  n  d | string  [missing]  d | tojson  d | tojson(indent=2)  s | tojson(true)  [] | tojson(indent=1)
d | tojson(separators=(',', ':'), sort_keys=true)  {1: 2, none: 3} | tojson  s | length  missing | length  d | list
s | trim  s | upper  s | lower  s | title  s | capitalize  'ßΑΣ' | upper  'ΑΣ' | lower  'x' | center(6)  s | wordcount
s | replace('l', 'L', 2)  s | e  s | safe + '<'  '<' + s | safe  s | safe ~ '<'  s | indent(2, true)  s | truncate(9)
missing | default(1)  '' | d('x', true)  none | default(1)  '12' | int  'x' | int(7)  '2.7' | int  '1e3' | float
2.5 | round  2.675 | round(2)  2.1 | round(0, 'ceil')  '%s=%03d %.2f %r' | format('a', 5, 2, 'b')  '%(b)s' % d
'{} {x:>5} {!r} {:.1f} {{}}'.format(1, 'a', 2.25, x='y')  '{0:,} {0:08x}'.format(1234567)
n | sort  n | sort(true)  n | reverse | list  n | first  n | last  [] | first  n | min  n | max  n | sum  n | join(', ')
n | batch(2, 0) | list  d | dictsort  d | items | list  rows | sort(attribute='k')  rows | unique(attribute='k') | list
rows | map(attribute='v', default=0) | list  n | map('string') | list  rows | join('/', 'k')  n | select('odd') | list
n | reject('>', 1) | list  rows | selectattr('v') | list  rows | rejectattr('k', 'equalto', 'x') | list
1 if [] | select else 0  n | select('in', [1]) | first  none | selectattr('x') | list  missing | items | list
s is string  d is mapping  d is sequence  s is iterable  none is iterable  true is number  true is integer  1 is true
missing is defined  missing is not none  6 is divisibleby 3  1 is in n  1 is eq(1)  'a' is lower  d.get is callable
s.strip()  s.lstrip(' H')  s.rstrip('\t>')  s.split()  s.split('l', 1)  s.rsplit(none, 1)  s.splitlines()  s.title()
s.startswith((' H', 'x'))  s.endswith('x')  s.find('w')
s.rfind('l')  s.count('l')  s.partition(',')  s.replace('', '.')
'-'.join(['a', 'b'])  '-7'.zfill(4)  'ab'.removeprefix('a')  'a'.ljust(3, '.')  '12'.isdigit()  n.index(2)  n.count(1)
d.get('c')  d.get('c', 2)  d.keys() | list  d.values() | list  d.items() | list  d.pop is defined
range(3) | list  range(5, 0, -2) | list  range(*n[1:]) | list
dict(d, c=2)  dict([('a', 1)], **{'b': 2})  namespace(a=1).a
strftime_now('%%') ~ strftime_now('')  strftime_now('%Y-%m-%d') | length
"""

STATEMENTS = [
    "{% for x in n %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.last }}{{ loop.length }}{% endfor %}",
    "{% for x in n %}{{ loop.previtem }}{{ loop.nextitem }}{{ loop.cycle('a', 'b') }}{% endfor %}",
    "{% for row in rows | sort(attribute='k') %}{{ loop.changed(row.k) }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ x }}{{ loop.last }}{% endfor %}{% for x in missing %}a{% else %}b{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% for x in n %}{% if x == 3 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in n %}{% break %}{% else %}no pass was completed{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else (x, loop.depth) }}{% endfor %}",
    "{% set a = 1 %}{% for x in n %}{{ a }}{% set a = x %}{{ a }}{% endfor %}{{ a }}{{ x }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a + b }}{% set m = n %}{% set m = m + [0] %}{{ n }}",
    "{% set ns = namespace(t='') %}{% for x in n %}{% set ns.t = ns.t ~ x %}{% endfor %}{{ ns.t }}{{ ns }}",
    "{% set ns = namespace(on=1) %}{% for x in n if ns.on %}{{ x }}{% set ns.on = 0 %}{% endfor %}",
    "{% set a | trim | upper %} x{% set b = 1 %} {% endset %}[{{ a }}{{ b }}]{% filter upper %}y{% endfilter %}",
    "{% with n = 1, m = n %}{{ n }}{{ m }}{% endwith %}{{ n }}{{ m }}",
    "{% macro f(a, b=a + 1, c=none) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ f(1) }}{{ f(1, c=5) | length }}",
    "{% macro f(a) %}{{ a }}{{ x }}{{ late }}{% endmacro %}{% set late = 1 %}{% for x in n %}{{ f() }}{% endfor %}",
    "{% macro f(i) %}{{ i }}{{ f(i - 1) if i }}{% endmacro %}{{ f(50) }}",
    "{% macro f(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(1, 2, b=3) }}",
    "{% macro f(a) %}<{{ caller(a) }}>{% endmacro %}{% call(x) f(1) %}{{ x }}{{ n }}{% endcall %}",
    "{% generation %}\n  a{% set b = 1 %}\n{% endgeneration %}\n{{ b }}",
    "{% set comma = joiner() %}{% for x in n %}{{ comma() }}{{ x }}{% endfor %}",
    "{% set g = n | map('abs') %}{{ g | list }}{{ g | list }}{% if false %}{{ 1 | unknown }}{% endif %}",
    "{{ '}}' }}{{ '{% x %}' }}{ {}} %} #}{{ 'a\\\nb\r\nc' }}{",
]

INVALID_TEMPLATES = [
    *("{{ 1", "{{ }}", "{{ 'a }}", "{# a", "{% raw %}a", "{{ (1 }}", "{{ 1 + }}", "{{ 1 ? 2 }}", r"{{ '\x4' }}"),
    *("{% if 1 %}", "{% endif %}", "{% for x in n %}{% endif %}", "{% break %}", "{% do 1 %}", "{% set 1 = 2 %}"),
    *("{% include 'x' %}", "{{ 1 | unknown }}", "{{ 1 is unknown }}", "{{ raise_exception('no') }}", "{{ 1 / 0 }}"),
    *("{{ missing.x }}", "{{ missing() }}", "{{ missing + 1 }}", "{{ 'a' + 1 }}", "{{ 'a' + none }}", "{{ 1 < 'a' }}"),
    *("{{ n.append(1) }}", "{{ d.update({}) }}", "{% set d.b = 1 %}", "{% set a, b = n %}", "{{ missing | tojson }}"),
    *("{% for x in none %}{% endfor %}", "{{ none | length }}", "{{ n | map('abs') | length }}", "{{ -'a' }}"),
    *("{{ range(100001) | length }}", "{% macro f() %}{% endmacro %}{{ f(1) }}", "{{ 'a' in none }}"),
]


def render_with_transformers(source):
    """The output, or None for an error."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escapes
            return render_jinja_template([[]], chat_template=source)[0][0]
    except Exception:  # a template can raise any of Python's errors
        return None


@pytest.fixture
def render(build_folder):
    def run(sources):
        request = "".join(source + "\0" for source in sources).encode()
        reply = subprocess.run([build_folder / "jinja_driver"], input=request, stdout=subprocess.PIPE, check=True)
        return dict(zip(sources, reply.stdout.decode().split("\0")[:-1], strict=True))

    return run


def assert_same(answers):
    for source, answer in answers.items():
        expected = render_with_transformers(source)
        assert expected is not None, source
        assert answer == "+" + expected, source


@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines(), ids=lambda line: line.split("  ")[0])
def test_expressions(render, line):
    assert_same(render([VARIABLES + "{{ " + expression + " }}" for expression in line.split("  ")]))


@pytest.mark.parametrize("source", STATEMENTS, ids=range(len(STATEMENTS)))
def test_statements(render, source):
    assert_same(render([VARIABLES + source]))


def test_invalid_templates_give_errors_that_name_the_line(render):
    for source, answer in render([VARIABLES + "\n" + invalid for invalid in INVALID_TEMPLATES]).items():
        assert render_with_transformers(source) is None, source
        assert answer.startswith("-template, line 4: "), source


def test_white_space_around_random_tags(render):
    choose = random.Random(1).choice

    def text():
        return "".join(choose(["", " ", "\t", "\n", "\n", "\r\n", "\r", "\u00a0", "x"]) for _ in range(3))

    def tag(inside, opening="{%", closing="%}", last_signs=("", "", "-", "+")):
        return f"{text()}{opening}{choose(['', '', '-', '+'])} {inside} {choose(last_signs)}{closing}{text()}"

    pieces = [
        lambda: tag("if true") + tag("endif"),
        lambda: tag("raw", last_signs=("", "-")) + "{{" + tag("endraw"),
        lambda: tag("note", "{#", "#}"),
        lambda: tag("1", "{{", "}}", ("", "-")),
    ]
    assert_same(render([choose(pieces)() + choose(pieces)() for _ in range(600)]))


def test_damaged_templates_render_or_give_an_error(render, shared):
    generator = random.Random(2)
    sources = [VARIABLES + source for source in STATEMENTS]
    conversation = "{% set messages = [{'role': 'user', 'content': 'a'}] %}"
    sources += [conversation + path.read_text() for path in sorted((shared / "data/templates").iterdir())]
    damaged = []
    for source in sources * 40:
        cut, copied = generator.randrange(len(source)), generator.randrange(len(source))
        damaged.append(
            source[:cut] + source[copied:][: generator.randrange(9)] + source[cut + generator.randrange(9) :]
        )
    for answer in render(damaged).values():
        assert answer.startswith(("+", "-template, line "))
