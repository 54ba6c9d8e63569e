"""Sliding-window and recurrent state cannot be rolled back. With snapshots, conversations are still prefilled once."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.checkpoints import save_tiny
from support.families import variant
from support.serving import computed, say, words

# The length of the markup that the template adds between the end of a reply and the end of the next prompt.
FRAME = len("<|im_end|>\n<|im_start|>user\n<|im_end|>\n<|im_start|>assistant\n<think>\n")


@pytest.fixture
def serve_family(serve, shared, tmp_path):
    def start(name, *flags):
        model_type, settings = variant(name, max_position_embeddings=65536)
        save_tiny(model_type, tmp_path / "model", **settings)
        template = shared / "data/templates/Qwen3.5-4B.jinja"
        return serve(
            "-m", tmp_path / "model", "-t", 1, "--chat-template-file", template, "--reasoning-budget", 9, *flags
        )

    return start


def answer(server, history):
    """Returns the reply, after checking that an uncached run gives the same logprobs."""
    fields = {"max_tokens": 40, "logprobs": True, "top_logprobs": 20, "ignore_eos": True}
    reply = server.chat(history, **fields)
    cold = server.chat(history, **fields, cache_salt=str(os.urandom(8)))
    assert computed(cold) == cold["usage"]["prompt_tokens"]
    assert reply["choices"] == cold["choices"] and reply["choices"][0]["logprobs"]["content"]
    server.await_idle()
    return reply


@pytest.mark.parametrize("pre_encodes", [True, False])
@pytest.mark.parametrize("family", ["gemma4 e2b", "qwen35", "nemotron_h"])
def test_a_chat_is_evaluated_from_its_newest_or_its_edited_message(family, pre_encodes, serve_family):
    server = serve_family(family, *([] if pre_encodes else ["--no-pre-encode"]))
    history = [say("system", words(500, "system"))]
    length = 0
    for turn in range(10):
        history.append(say("user", words(100, turn)))
        reply = answer(server, history)
        growth = reply["usage"]["prompt_tokens"] - length
        length += growth
        assert computed(reply) <= (100 + FRAME if pre_encodes and turn > 0 else growth + FRAME), turn
        history.append(reply["choices"][0]["message"])
        assert history[-1]["reasoning_content"] and history[-1]["content"]
    assert server.prompt([*history, say("user", "More")]).count("<think>") == 1, "earlier reasoning is dropped"

    history[9] = say("user", words(150, "edited"))
    assert computed(answer(server, history[:10])) <= 150 + FRAME
    assert computed(answer(server, [history[0], say("user", words(80, "another chat"))])) <= 80 + FRAME


class Agent:
    """Calls a tool in each turn, and sends its thinking back, as coding agents do."""

    TOOLS = tuple(
        {
            "name": f"tool_{number}",
            "description": words(1000, number),
            "input_schema": {
                "type": "object",
                "properties": {"file": {"enum": ["a.py", "b.py"]}},
                "required": ["file"],
            },
        }
        for number in range(18)
    )

    def __init__(self, server, system, task):
        self.server, self.system = server, system
        self.messages = [say("user", task)]

    def turn(self, result):
        """Sends one turn. Returns the prompt's length, and how many of its tokens were computed."""
        body = {"system": self.system, "messages": self.messages, "tools": self.TOOLS, "max_tokens": 400}
        body |= {"temperature": 0, "tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
        reply = self.server.ask("/v1/messages", body)
        call = reply["content"][-1]
        assert call["type"] == "tool_use", reply
        self.messages.append(say("assistant", reply["content"]))
        self.messages.append(say("user", [{"type": "tool_result", "tool_use_id": call["id"], "content": result}]))
        usage = reply["usage"]
        return usage["input_tokens"] + usage["cache_read_input_tokens"], usage["input_tokens"]


def test_a_coding_agents_day_computes_only_new_tokens(serve_family):
    server = serve_family("qwen35moe")
    main = Agent(server, words(1000, "main"), words(200, "task"))
    tool_prompt, first_computed = main.turn(words(300, 0))
    assert first_computed == tool_prompt > 20_000

    def work(agent, turns, length):
        """Runs the turns, and checks that each computes only what was added to the previous prompt."""
        for turn in turns:
            new_length, turn_computed = agent.turn(words(300, turn))
            assert turn_computed <= new_length - length + FRAME, turn
            length = new_length
        return length

    length = work(main, range(1, 15), tool_prompt)
    helpers = [Agent(server, words(600, f"role {i}"), words(200, f"job {i}")) for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        helper_lengths = list(pool.map(lambda helper: work(helper, range(3), tool_prompt - 1200), helpers))
    length = work(main, range(15, 30), length)
    server.await_idle()

    distinct = length + sum(helper_length - (tool_prompt - 1200) for helper_length in helper_lengths)
    total = server.metric("prompt_tokens_total") + server.metric("pre_encoded_tokens_total")
    print(f"{total:.0f} tokens computed, of which {distinct} are in the last prompts")
    assert total <= distinct + (30 + 4 * 3) * FRAME
