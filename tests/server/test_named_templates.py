"""--chat-template, with the names of llama.cpp's built-in templates and with Jinja text."""

from support.llama_cpp import llama_cpp_prompts
from support.serving import HELLO, say

TURNS = [say("user", " Hello "), say("assistant", " Hi 'there'\n"), say("user", "Who are\nyou?")]
CONVERSATIONS = [TURNS, [say("system", " Be brief. "), *TURNS]]


def test_each_built_in_template_writes_what_llama_cpp_does(serve_scripted):
    theirs = llama_cpp_prompts(CONVERSATIONS)
    assert len(theirs) > 40
    theirs["yandex"][1] = " Пользователь:  Be brief. \n\n" + theirs["yandex"][1]  # llama.cpp drops the system message
    for name, prompts in theirs.items():
        server = serve_scripted("--chat-template", name)
        # In formats with a BOS in each turn, llama.cpp leaves the first BOS to the tokenizer. The tokens are the same.
        ours = [server.prompt(messages).removeprefix("<s>") for messages in CONVERSATIONS]
        server.kill()
        assert (name, ours) == (name, [prompt.removeprefix("<s>") for prompt in prompts])


def test_a_built_in_template_takes_text_parts_and_tool_results(serve_scripted):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        say("user", [{"type": "text", "text": "Rain?"}]),
        say("assistant", None, tool_calls=[call]),
        say("tool", "Sunny", tool_call_id="1"),
    ]
    for name in ("gemma", "llama3"):
        prompt = serve_scripted("--no-jinja", "--chat-template", name).prompt(messages)
        assert all(text in prompt for text in ("Rain?", "weather", "Sunny"))


def test_jinja_text_is_a_template(serve_scripted):
    text = "{% for message in messages %}[{{ message.content }}]{% endfor %}"
    assert serve_scripted(env={"LLAMA_ARG_CHAT_TEMPLATE": text}).prompt(HELLO).endswith("[Hello]")
