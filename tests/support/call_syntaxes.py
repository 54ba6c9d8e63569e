"""How each model family writes reasoning and tool calls, defined independently of samovar's own syntax tables."""

import json
from dataclasses import dataclass

IN_REASONING = 1  # a value of the C++ enum ReplyStart


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def envelope(name, arguments, key="arguments"):
    return dumps({"name": name, key: arguments})


def tagged(pattern, arguments):
    return "".join(
        pattern.format(key, value if isinstance(value, str) else dumps(value)) for key, value in arguments.items()
    )


def qwen_xml(name, arguments):
    members = tagged("<parameter={}>\n{}\n</parameter>\n", arguments)
    return f"<tool_call>\n<function={name}>\n{members}</function>\n</tool_call>"


def glm(name, arguments):
    return f"<tool_call>{name}{tagged('<arg_key>{}</arg_key><arg_value>{}</arg_value>', arguments)}</tool_call>"


def minicpm(name, arguments):
    def in_cdata(value):
        return f"<![CDATA[{value}]]>" if isinstance(value, str) and set(value) & set("<&\n") else value

    members = tagged('<param name="{}">{}</param>', {key: in_cdata(value) for key, value in arguments.items()})
    return f'<function name="{name}">{members}</function>'


def gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else dumps(value)


@dataclass
class Family:
    call: object
    separator: str = ""
    group: str = "{}"
    thinking: tuple = ("<think>", "</think>")
    answer: str = ""

    def calls(self, *calls):
        return self.group.format(self.separator.join(self.call(*call) for call in calls))

    def thought(self, text):
        return text.join(self.thinking)


DEEPSEEK = "<｜tool▁calls▁begin｜>{}<｜tool▁calls▁end｜>"
FAMILIES = {
    "Qwen JSON": Family(lambda *call: f"<tool_call>\n{envelope(*call)}\n</tool_call>", "\n"),
    "Qwen XML": Family(qwen_xml, "\n"),
    "GLM": Family(glm),
    "MiniCPM 5": Family(minicpm, "\n"),
    "Llama 3": Family(lambda *call: envelope(*call, "parameters"), "; "),
    "Mistral Nemo": Family(envelope, ", ", "[TOOL_CALLS][{}]"),
    "Mistral": Family(lambda name, given: f"[TOOL_CALLS]{name}[ARGS]{dumps(given)}", thinking=("[THINK]", "[/THINK]")),
    "Gemma 4": Family(
        lambda name, given: f"<|tool_call>call:{name}{gemma(given)}<tool_call|>",
        thinking=("<|channel>thought", "<channel|>"),
    ),
    "DeepSeek R1": Family(
        lambda name, given: (
            f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{dumps(given)}\n```<｜tool▁call▁end｜>"
        ),
        "\n",
        DEEPSEEK,
    ),
    "DeepSeek V3.1": Family(
        lambda name, given: f"<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{dumps(given)}<｜tool▁call▁end｜>",
        group=DEEPSEEK,
    ),
    "gpt-oss": Family(
        lambda name, given: f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{dumps(given)}",
        thinking=("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        answer="<|channel|>final<|message|>",
    ),
}
