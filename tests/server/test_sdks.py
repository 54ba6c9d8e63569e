"""The official client packages, on a real model. They validate each response against their own types."""

import json

import anthropic
import jsonschema
import openai
import pydantic
import pytest

QUESTION = {"role": "user", "content": "What is the weather in Paris?"}
RESULT = "It is 23 degrees and sunny in Paris."
both_ways = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def real(serve_for_module, smollm2):
    return serve_for_module("-m", smollm2, "--quant", "q8_0", "-c", 1024, "--temp", 0, "--api-key", "secret")


@pytest.fixture(scope="module")
def gpt(real):
    return openai.OpenAI(base_url=real.url + "/v1", api_key="secret", max_retries=0, _strict_response_validation=True)


@pytest.fixture(scope="module")
def claude(real):
    return anthropic.Anthropic(base_url=real.url, api_key="secret", max_retries=0, _strict_response_validation=True)


def complete_chat(gpt, streams, **fields):
    if not streams:
        return gpt.chat.completions.create(model="any", **fields)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in gpt.chat.completions.create(
        model="any", stream=True, stream_options={"include_usage": True}, **fields
    ):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


@both_ways
def test_a_tool_round_trip_in_chat_completions(gpt, weather, streams):
    first = complete_chat(
        gpt,
        streams,
        messages=[QUESTION],
        tools=weather.chat,
        tool_choice="required",
        max_tokens=99,
        parallel_tool_calls=False,
    )
    assert first.choices[0].finish_reason == "tool_calls"
    [call] = first.choices[0].message.tool_calls
    jsonschema.validate(json.loads(call.function.arguments), weather.parameters)

    history = [
        QUESTION,
        first.choices[0].message.to_dict(),
        {"role": "tool", "tool_call_id": call.id, "content": RESULT},
    ]
    second = complete_chat(gpt, streams, messages=history, tools=weather.chat, tool_choice="none", max_tokens=40)
    assert "23" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


def respond(gpt, streams, **fields):
    if not streams:
        return gpt.responses.create(model="any", **fields)
    with gpt.responses.stream(model="any", **fields) as stream:
        return list(stream)[-1].response


@both_ways
def test_a_tool_round_trip_in_responses(gpt, weather, streams):
    named = {"type": "function", "name": "weather"}
    first = respond(gpt, streams, input=[QUESTION], tools=weather.responses, tool_choice=named, max_output_tokens=99)
    [call] = first.output
    assert (first.status, call.type, call.name) == ("completed", "function_call", "weather")
    jsonschema.validate(json.loads(call.arguments), weather.parameters)

    history = [QUESTION, call.to_dict(), {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
    second = respond(gpt, streams, input=history, tools=weather.responses, tool_choice="none", max_output_tokens=40)
    assert "23" in second.output_text
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


def send_message(claude, streams, **fields):
    if not streams:
        return claude.messages.create(model="claude-haiku-4-5", **fields)
    with claude.messages.stream(model="claude-haiku-4-5", **fields) as stream:
        return stream.get_final_message()


@both_ways
def test_a_tool_round_trip_in_messages(claude, weather, streams):
    named = {"type": "tool", "name": "weather"}
    first = send_message(
        claude, streams, messages=[QUESTION], tools=weather.anthropic, tool_choice=named, max_tokens=99
    )
    [call] = first.content
    assert (first.stop_reason, call.type, call.name) == ("tool_use", "tool_use", "weather")
    jsonschema.validate(call.input, weather.parameters)

    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": RESULT}]}
    history = [QUESTION, {"role": "assistant", "content": [call.to_dict()]}, {"role": "user", "content": [result]}]
    fields = {"messages": history, "tools": weather.anthropic}
    second = send_message(claude, streams, **fields, tool_choice={"type": "none"}, max_tokens=40)
    assert "23" in second.content[0].text
    total = claude.messages.count_tokens(model="any", **fields).input_tokens
    assert second.usage.input_tokens + second.usage.cache_read_input_tokens == total
    assert second.usage.cache_read_input_tokens > second.usage.input_tokens


def test_all_dialects_give_the_same_text_streamed_or_not(gpt, claude):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    texts = set()
    for streams in (False, True):
        texts.add(complete_chat(gpt, streams, messages=messages, max_tokens=12).choices[0].message.content)
        texts.add(respond(gpt, streams, input=messages, max_output_tokens=12).output_text)
        texts.add(send_message(claude, streams, messages=messages, max_tokens=12).content[0].text)
    [text] = texts
    assert "Paris" in text


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=20)
    age: int = pydantic.Field(ge=0, le=120)


def test_structured_output_is_parsed_by_each_package(gpt, claude):
    messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
    ada = Person(name="Ada", age=36)
    assert (
        gpt.chat.completions.parse(model="m", messages=messages, response_format=Person).choices[0].message.parsed
        == ada
    )
    assert gpt.responses.parse(model="m", input=messages, text_format=Person).output_parsed == ada
    assert claude.messages.parse(model="m", messages=messages, output_format=Person, max_tokens=50).parsed_output == ada


def test_the_packages_raise_their_own_errors(gpt, claude):
    long = [{"role": "user", "content": "word " * 2000}]
    with pytest.raises(openai.BadRequestError) as raised:
        gpt.chat.completions.create(model="m", messages=long)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 1024 maximum"):
        claude.messages.create(model="m", messages=long, max_tokens=1)
    with pytest.raises(openai.AuthenticationError):
        gpt.with_options(api_key="wrong").models.list()
    [model] = gpt.models.list()
    assert gpt.models.retrieve(model.id).id == model.id
