"""What clients send, on every published template. Each text that must reach the prompt is a word such as TEXT_A."""

import json
import re

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

THINK = "<think>"
SYNTAXES = {  # of calls and of reasoning, where the template has one that can be read
    "GLM-4.7-Flash": ["GLM", THINK],
    "HuggingFaceTB-SmolLM3-3B": ["", THINK],
    "Mistral-Small-3.2-24B-Instruct-2506": ["Mistral", ""],
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": ["Qwen XML", THINK],
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": ["Qwen JSON", ""],
    "Qwen-Qwen2.5-7B-Instruct": ["Qwen JSON", ""],
    "Qwen-Qwen3-0.6B": ["Qwen JSON", THINK],
    "Qwen3-Coder": ["Qwen XML", ""],
    "Qwen3.5-4B": ["Qwen XML", THINK],
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": ["DeepSeek R1", THINK],
    "deepseek-ai-DeepSeek-V3.1": ["DeepSeek V3.1", THINK],
    "google-gemma-2-2b-it": ["", ""],
    "google-gemma-4-31B-it": ["Gemma 4", "<|channel>thought"],
    "ibm-granite-granite-4.0": ["Qwen JSON", ""],
    "meta-llama-Llama-3.1-8B-Instruct": ["Llama 3", ""],
    "meta-llama-Llama-3.2-3B-Instruct": ["Llama 3", ""],
    "microsoft-Phi-3.5-mini-instruct": ["", ""],
    "mistralai-Ministral-3-14B-Reasoning-2512": ["Mistral", "[THINK]"],
    "mistralai-Mistral-Nemo-Instruct-2407": ["Mistral Nemo", ""],
    "openai-gpt-oss-120b": ["gpt-oss", "<|channel|>analysis<|message|>"],
    "openbmb-MiniCPM5-1B": ["MiniCPM 5", THINK],
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": f"TEXT_{name}", "parameters": parameters}}


def calling(content="", **arguments_by_id):
    calls = [
        {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}
        for call_id, arguments in arguments_by_id.items()
    ]
    return say("assistant", content, tool_calls=calls)


def result(call_id, content):
    return say("tool", content, tool_call_id=call_id)


def chat(*messages, **more):
    return {"messages": messages, **more}


TOOLS = [tool("weather", city={"type": "string", "description": "A city"})]
ODD_TOOLS = [
    tool("empty"),
    tool("unions", a={"type": ["string", "null"]}, b={"anyOf": [{"$ref": "#/$defs/b"}]}, c=True, d={"type": "array"}),
    tool("patterns", a={"type": "string", "pattern": r"(?=\d)", "maxLength": 65536}),
]
SYSTEM, USER, ANSWER = say("system", "TEXT_S"), say("user", "TEXT_U"), say("assistant", "TEXT_A")
AGAIN, LATE = say("user", "TEXT_V"), say("system", "TEXT_L")
CALL, RESULT = calling(call00001={"city": "TEXT_C"}), result("call00001", "TEXT_R")
OTHER_CALL, OTHER_RESULT = calling(call00002={"city": "TEXT_D"}), result("call00002", "TEXT_Q")
PARALLEL = calling(call00001={"city": "TEXT_C"}, call00002={"city": "TEXT_D"})
REASONED_CALL = CALL | {"reasoning_content": "Is it raining?"}
LOADS = {"loaded_tools": [tool("late", key={"type": "string", "enum": ["TEXT_E"], "description": "TEXT_K"})]}
LONG_ID = "toolu_01A09q90qw90lq917835lq9"
MENTION = "TEXT_A <think> </think> [/THINK] <|channel>thought <channel|> <|channel|>final<|message|> TEXT_B"
BILLING = "x-anthropic-billing-header: cc_version=2.1; cch=1234;"

REQUESTS = {
    "question": chat(USER, reply=ANSWER),
    "system": chat(SYSTEM, USER, reply=ANSWER),
    "two turns": chat(SYSTEM, USER, ANSWER, AGAIN),
    "two turns without system": chat(USER, ANSWER, AGAIN),
    "developer": chat(say("developer", "TEXT_S"), USER),
    "system and developer": chat(SYSTEM, say("developer", "TEXT_D"), USER),
    "system alone": chat(SYSTEM),
    "late system": chat(SYSTEM, USER, ANSWER, LATE, AGAIN),
    "late developer": chat(SYSTEM, USER, ANSWER, say("developer", "TEXT_L"), AGAIN),
    "system last": chat(USER, LATE),
    "billing line": chat(say("system", f"{BILLING}\nTEXT_S"), USER),
    "billing message": chat(say("system", BILLING), SYSTEM, USER),
    "two questions": chat(USER, AGAIN),
    "short texts": chat(
        say("system", "}\nTEXT_S\n}"), say("user", "cit"), CALL, result("call00001", '"a"\na'), tools=TOOLS
    ),
    "two answers": chat(USER, ANSWER, say("assistant", "TEXT_B"), AGAIN),
    "greeting": chat(SYSTEM, ANSWER, USER),
    "continued": chat(SYSTEM, USER, ANSWER, reply=say("assistant", "")),
    "empty continued": chat(SYSTEM, USER, say("assistant", "")),
    "empty texts": chat(say("system", ""), say("user", ""), say("assistant", ""), say("user", "")),
    "tools": chat(SYSTEM, USER, tools=TOOLS, reply=CALL),
    "tools without a question": chat(SYSTEM, tools=TOOLS),
    "odd schemas": chat(USER, tools=ODD_TOOLS),
    "result": chat(SYSTEM, USER, CALL, RESULT, tools=TOOLS),
    "result without system": chat(USER, CALL, RESULT, tools=TOOLS),
    "result without tools": chat(USER, CALL, RESULT),
    "empty result": chat(USER, CALL, result("call00001", ""), tools=TOOLS),
    "text beside a call": chat(USER, CALL | {"content": "TEXT_A"}, RESULT, tools=TOOLS),
    "text beside an earlier call": chat(USER, CALL | {"content": "TEXT_B"}, RESULT, ANSWER, AGAIN, tools=TOOLS),
    "inline channels": chat(USER, say("assistant", "<|channel|>analysis<|message|>Hm<|end|>TEXT_A"), AGAIN),
    "markers mentioned": chat(USER, say("assistant", MENTION), AGAIN),
    "markers mentioned after reasoning": chat(USER, say("assistant", f"<think>Hm</think>{MENTION}"), AGAIN),
    "text before a call": chat(USER, ANSWER, CALL, RESULT, tools=TOOLS),
    "two rounds": chat(USER, CALL, RESULT, OTHER_CALL, OTHER_RESULT, ANSWER, AGAIN, tools=TOOLS),
    "cut off": chat(USER, calling(call00001='{"city": "TEXT_C", "area": "TEXT_D'), RESULT, tools=TOOLS),
    "no JSON": chat(USER, calling(call00001="TEXT_C"), RESULT, tools=TOOLS),
    "user after result": chat(USER, CALL, RESULT, AGAIN, tools=TOOLS),
    "system after result": chat(USER, CALL, RESULT, LATE, tools=TOOLS),
    "user before result": chat(USER, CALL, AGAIN, RESULT, tools=TOOLS),
    "text beside an unanswered call": chat(SYSTEM, USER, CALL | {"content": "TEXT_A"}, AGAIN, tools=TOOLS),
    "unanswered call": chat(USER, CALL, AGAIN, tools=TOOLS),
    "call last": chat(USER, CALL, tools=TOOLS),
    "call first": chat(CALL, RESULT, tools=TOOLS),
    "orphan": chat(USER, ANSWER, RESULT, AGAIN, tools=TOOLS),
    "orphan first": chat(RESULT, USER, tools=TOOLS),
    "parallel": chat(USER, PARALLEL, RESULT, OTHER_RESULT, tools=TOOLS),
    "parallel, swapped": chat(USER, PARALLEL, OTHER_RESULT, RESULT, tools=TOOLS),
    "parallel, half answered": chat(USER, PARALLEL, OTHER_RESULT, AGAIN, tools=TOOLS),
    "loaded at a result": chat(SYSTEM, USER, CALL, RESULT | LOADS, tools=TOOLS),
    "loaded at a question": chat(SYSTEM, USER, ANSWER, AGAIN | LOADS),
    "loaded at an empty message": chat(SYSTEM, USER, ANSWER, say("developer", "") | LOADS, AGAIN),
    "loaded at an answer": chat(SYSTEM, USER, CALL | LOADS, RESULT, tools=TOOLS),
    "loaded at a continued answer": chat(SYSTEM, USER, ANSWER | LOADS),
    "loaded at the start": chat(say("system", BILLING) | LOADS, SYSTEM, USER),
    "reasoned result": chat(SYSTEM, USER, REASONED_CALL, RESULT, tools=TOOLS),
    "compaction": chat(SYSTEM, USER, REASONED_CALL, RESULT, AGAIN, tools=TOOLS, history_variables={}),
    "long id": chat(USER, calling(**{LONG_ID: {"city": "TEXT_C"}}), result(LONG_ID, "TEXT_R"), tools=TOOLS),
}


def words(text):
    return re.findall(r"TEXT_(?:[A-Z]|[a-z]+)", text)


@pytest.fixture(params=SYNTAXES)
def template(request, shared):
    return shared / f"data/templates/{request.param}.jinja"


@pytest.fixture(scope="module")
def rendered():
    return {}


@pytest.fixture
def answers(template, rendered, prompter_driver):
    if template not in rendered:
        rendered[template] = dict(zip(REQUESTS, prompter_driver(template, *REQUESTS.values()), strict=True))
    return rendered[template]


@pytest.fixture
def prompts(answers):
    return {shape: answer.get("text") or answer["error"] for shape, answer in answers.items()}


def test_the_syntax_is_detected(template, answers):
    assert answers["question"]["syntax"] == SYNTAXES[template.stem]


def test_every_conversation_renders_and_loses_no_text(prompts):
    lost = {
        shape: set(words(json.dumps(REQUESTS[shape] | {"reply": ""}))) - set(words(prompts[shape])) for shape in prompts
    }
    assert {shape: (missing, prompts[shape][-300:]) for shape, missing in lost.items() if missing} == {}


def test_no_conversation_is_refused(answers):
    assert {shape: answer["error"] for shape, answer in answers.items() if "error" in answer} == {}


def test_a_conversation_that_needs_no_repair_renders_as_in_transformers(template, prompts):
    shapes = ["question"] if "gemma-2" in template.stem else ["question", "system", "two turns"]
    if SYNTAXES[template.stem][0] and "deepseek" not in template.stem:  # whose templates do not list tools
        shapes += ["tools", "result without system", "two rounds"]
    for shape in shapes:
        request = REQUESTS[shape]
        names = [{"name": "weather"} if message["role"] == "tool" else {} for message in request["messages"]]
        (expected,), _ = render_jinja_template(
            [[message | name for message, name in zip(request["messages"], names, strict=True)]],
            tools=request.get("tools", [] if "tool_use" in template.stem else None),
            chat_template=template.read_text(),
            add_generation_prompt=True,
            bos_token="<s>",
            eos_token="</s>",
        )
        assert prompts[shape] == expected, shape


def test_a_late_system_message_stays_in_place_and_keeps_the_prefix(template, prompts):
    before = prompts["two turns"].split("TEXT_A")[0]
    for shape in ["late system", "late developer"]:
        assert prompts[shape].startswith(before)
        assert [word for word in words(prompts[shape]) if word != "TEXT_S"] == ["TEXT_U", "TEXT_A", "TEXT_L", "TEXT_V"]


def test_a_loaded_tool_keeps_the_prefix(prompts):
    for shape, plain, last_word in [
        ("loaded at a result", "result", "TEXT_R"),
        ("loaded at a question", "two turns", "TEXT_V"),
        ("loaded at an empty message", "two turns", "TEXT_A"),
    ]:
        assert prompts[shape].startswith("".join(prompts[plain].partition(last_word)[:2])), shape


def test_the_call_syntax_is_explained_with_the_first_tool_that_is_loaded(prompts):
    assert prompts["loaded at a question"].count("To call a tool") == 1
    assert prompts["loaded at a result"].count("To call a tool") == prompts["result"].count("To call a tool")


def test_a_compaction_leaves_the_history_as_it_was(prompts):
    history = "".join(prompts["reasoned result"].partition("TEXT_R")[:2])
    assert prompts["compaction"].startswith(history)
    assert prompts["compaction"].endswith(prompts["two turns"].partition("TEXT_V")[2])


def test_what_is_not_meant_for_the_model_changes_nothing(prompts):
    assert prompts["billing line"] == prompts["billing message"] == prompts["empty continued"] == prompts["system"]


def test_results_stand_in_the_order_of_their_calls(prompts):
    assert prompts["parallel, swapped"] == prompts["parallel"]


def test_an_answer_may_mention_markers(prompts):
    assert prompts["markers mentioned"] == prompts["two turns without system"].replace("TEXT_A", MENTION)
    assert MENTION in prompts["markers mentioned after reasoning"]


def test_a_last_answer_is_continued(prompts):
    assert prompts["continued"].startswith(prompts["system"]) and prompts["continued"].endswith("TEXT_A")


def test_arguments_keep_their_order(template, prompts):
    is_sorted = "gemma-4" in template.stem  # by the template
    assert (prompts["cut off"].index("TEXT_C") < prompts["cut off"].index("TEXT_D")) != is_sorted


def test_the_next_turn_is_predicted_up_to_its_first_unknown_text(answers, prompts):
    assert answers["system"]["next"] == answers["continued"]["next"] == prompts["two turns"].split("TEXT_V")[0]
    assert answers["tools"]["next"] == prompts["result"].split("TEXT_R")[0]


def test_messages_end_where_their_texts_do(template, answers):
    for shape in ["question", "two questions", "late system", "billing line", "two rounds", "orphan"]:
        prompt, ends = answers[shape]["text"].encode(), answers[shape]["ends"]
        assert ends == sorted(ends)
        for message, end in zip(REQUESTS[shape]["messages"], ends, strict=True):
            if message == SYSTEM and "Mistral-Nemo" in template.stem:  # which moves it into the last question
                continue
            last_word = words(message["content"])[-1] if message["content"] else "weather"
            assert prompt[:end].endswith(last_word.encode()), (shape, message)
            assert not message.get("tool_calls") or words(prompt[end:].decode())[0] in json.dumps(message), shape


def test_a_short_text_or_line_is_not_found_too_early(answers):
    prompt, ends = answers["short texts"]["text"].encode(), answers["short texts"]["ends"]
    assert prompt[: ends[0]].endswith(b"TEXT_S\n}")
    assert prompt[: ends[1]].endswith(b"cit") and prompt[ends[1]] != ord("y")
    assert prompt[: ends[3]].endswith((b'"a"\na', rb"\"a\"\na"))
