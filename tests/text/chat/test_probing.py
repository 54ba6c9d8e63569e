"""Probing finds how a template takes tools and which efforts it knows. jinja2 renders the expected prompts."""

import json

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

FUNCTIONS = [
    {"name": name, "description": f"Tells the {name}", "parameters": {"type": "object", "properties": {"city": {}}}}
    for name in ("weather", "time")
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain?"}
CALL = {"id": "1", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}
HISTORY = [
    USER,
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "Dry", "tool_call_id": "1"},
]
TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<assistant>"
HOW_TO_CALL = ' Write <tool_call>{"name": <name>, "arguments": <object>}</tool_call>.'
OWN_LISTING, OWN_HOW_TO = "You can call these tools:", "To call a tool, write exactly this"


def by_jinja2(template, messages, **variables):
    return render_jinja_template([messages], chat_template=template, add_generation_prompt=True, **variables)[0][0]


def loop_over(name, entry="t | tojson"):
    return f"{{% for t in {name} or [] %}}{{{{ {entry} }}}}{{% endfor %}}"


def when(name, text):
    return f"{{% if {name} %}}{text}{{% endif %}}"


@pytest.fixture
def prompt(prompter_driver):
    def render(template, messages=(SYSTEM, USER), tools=TOOLS):
        return prompter_driver(template, {"messages": messages, "tools": tools})[0]["text"]

    return render


@pytest.mark.parametrize(
    ("name", "listing", "value"),
    [
        ("tools", loop_over("tools"), TOOLS),
        ("xml_tools", loop_over("xml_tools", "t | string"), TOOLS),
        ("custom_tools", "{{ custom_tools | tojson(indent=2) }}", TOOLS),
        ("functions", loop_over("functions", "t.name + t.description + t.parameters | tojson"), FUNCTIONS),
        ("tools_json", "{{ tools_json }}", json.dumps(FUNCTIONS)),
        ("gadgets", loop_over("gadgets"), TOOLS),
    ],
)
def test_tools_are_listed_under_the_templates_own_name(name, listing, value, prompt):
    template = when(name, listing + HOW_TO_CALL) + TURNS
    assert prompt(template) == by_jinja2(template, [SYSTEM, USER], **{name: value})
    assert prompt(template, tools=[]) == by_jinja2(template, [SYSTEM, USER])


def test_a_listing_that_explains_calls_goes_before_one_that_does_not(prompt):
    template = when("python_tools", loop_over("python_tools")) + when("xml_tools", loop_over("xml_tools") + HOW_TO_CALL)
    assert prompt(template + TURNS) == by_jinja2(template + TURNS, [SYSTEM, USER], xml_tools=TOOLS)


@pytest.mark.parametrize("messages", [[SYSTEM, USER], [USER], [SYSTEM | {"role": "developer"}, USER]])
def test_tools_may_be_a_field_of_the_system_message(messages, prompt):
    field = "{% if m.role == 'system' and 'tools' in m %}{{ '<tool>' + m['tools'] + '</tool>' }}{% endif %}"
    text = prompt(TURNS.replace("{% endfor %}", field + "{% endfor %}"), messages)
    assert f"<tool>{json.dumps(FUNCTIONS)}</tool><user>" in text and OWN_HOW_TO in text and OWN_LISTING not in text


def test_a_template_may_demand_its_listing(prompt):
    template = "{{ 'Functions: ' + functions }}" + TURNS
    assert prompt(template).startswith(f"Functions: {json.dumps(FUNCTIONS)}<system>")
    assert prompt(template, tools=[]) == by_jinja2(template, [SYSTEM, USER], functions="[]")


@pytest.mark.parametrize(
    "start",
    [
        "{{ persona | default('You help.') }}",
        when("documents", "Call on these: " + loop_over("documents")),
        when("tools", loop_over("tools", "t.function.name + t.function.description")),  # without the parameters
        when("tools", loop_over("tools")) + "{{ messages | map(attribute='tool_calls') | select | list }}",
        when("'Be brief' not in messages[0].content", when("tools", loop_over("tools") + HOW_TO_CALL)),
    ],
)
def test_tools_are_listed_in_text_where_the_templates_listing_would_not_do(start, prompt):
    text = prompt(start + TURNS)
    assert OWN_LISTING in text and OWN_HOW_TO in text and text.count("Tells the time") == 1


@pytest.mark.parametrize(
    ("instructions", "syntax", "call"),
    [
        (HOW_TO_CALL, "Qwen JSON", '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'),
        (' Write {"name": NAME, "parameters": VALUES}.', "Llama 3", '{"name": "weather", "parameters": {"city"'),
        (
            " Write <tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>",
            "Qwen XML",
            "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>",
        ),
        (
            ' Write [TOOL_CALLS][{"name": "f", "arguments": {...}}]',
            "Mistral Nemo",
            '[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}}]',
        ),
    ],
)
def test_calls_are_written_and_read_as_the_listing_explains(instructions, syntax, call, prompter_driver):
    (answer,) = prompter_driver(
        when("tools", loop_over("tools") + instructions) + TURNS, {"messages": HISTORY, "tools": TOOLS}
    )
    assert answer["call"] == syntax and f"<assistant>{call}" in answer["text"] and OWN_HOW_TO not in answer["text"]


def test_an_entry_of_the_listing_is_not_taken_for_instructions(prompt):
    entry = """'{"name": "' + t.name + '", "about": "' + t.description + '", "parameters": ' + t.parameters | tojson"""
    text = prompt(when("tools", loop_over("tools", entry)) + TURNS)
    assert OWN_HOW_TO in text and OWN_LISTING not in text


def test_results_have_the_tool_role_where_the_template_knows_it(prompt):
    listing = when("tools", loop_over("tools") + HOW_TO_CALL)
    knowing = TURNS.replace("m.role", "'result' if m.role == 'tool' else m.role")
    assert prompt(listing + knowing, HISTORY).endswith("<result>Dry<assistant>")
    for turns in [TURNS, knowing.replace("'result'", "'user'")]:
        assert prompt(listing + turns, HISTORY).endswith("<user><tool_response>\nDry\n</tool_response><assistant>")


def refusing(name, known):
    return f"{{% if {name} is defined and {name} not in {known} %}}{{{{ raise_exception('No') }}}}{{% endif %}}"


@pytest.mark.parametrize(
    ("start", "name", "efforts"),  # for none, minimal, low, medium, high, xhigh and max
    [
        ("{{ reasoning_effort | default('medium') }}", "reasoning_effort", "low low low medium high high high"),
        ("{{ reasoning_strength | upper }}", "reasoning_strength", "low low low medium high high high"),
        (
            refusing("reasoning_effort", ["low", "medium", "xhigh"]) + "{{ reasoning_effort }}",
            "reasoning_effort",
            "low low low medium xhigh xhigh xhigh",
        ),
        (refusing("thinking_effort", ["low", "high", "max"]), "thinking_effort", "low low low high high max max"),
        (
            refusing("reasoning_effort", ["no_think", "high", "max"]),
            "reasoning_effort",
            "no_think high high high high max max",
        ),
        (when("reasoning_effort == 'max'", "Go on."), "reasoning_effort", "medium medium medium medium medium max max"),
        (
            "{{ 'high' if reasoning_effort == 'high' else 'max' }}",
            "reasoning_effort",
            "high high high high high max max",
        ),
        (
            "{{ {'minimal': 1, 'medium': 2, 'xhigh': 3}[reasoning_effort | default('medium')] + 1 }}",
            "reasoning_effort",
            "minimal minimal medium medium xhigh xhigh xhigh",
        ),
    ],
)
def test_an_effort_becomes_the_nearest_that_the_template_knows(start, name, efforts, prompter_driver):
    (answer,) = prompter_driver(start + TURNS, {"messages": [USER]})
    assert answer["efforts"] == {name: efforts.split()}


@pytest.mark.parametrize("start", ["{# reasoning_effort #}", when("reasoning_effort == 'none'", "<think></think>")])
def test_a_template_without_two_levels_has_no_efforts(start, prompter_driver):
    assert "efforts" not in prompter_driver(start + TURNS, {"messages": [USER]})[0]
