"""Pictures in requests, on tiny vision models: templates, dialects, refusals and what is cached."""

import io
import re
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from support.picture_files import png_file
from support.pictures import file_of, image_url, in_base64, user_says
from support.serving import CHAT, bearing, cached, computed, say, words
from support.vision_models import build_vision_model, noisy_picture, processor_of
from transformers.utils.chat_template_utils import render_jinja_template

A, B, C = (file_of(noisy_picture(*size)) for size in [(75, 44), (19, 30), (40, 40)])
MARKER = "<|vision_start|><|image_pad|><|vision_end|>"
SCORED = {"logprobs": True, "top_logprobs": 5, "max_tokens": 1}
ENCODED = "pictures_encoded_total"

# Like Gemma 3's, it trims each text, and like the first of SmolVLM's, it shows nothing of a content that is no list.
ONLY_PARTS = """{% for m in messages %}<|im_start|>{{ m.role }}
{% for part in m.content %}{% if part.type == 'image' %}MARKER{% elif part.type == 'text' %}{{ part.text | trim }}
{% endif %}{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"""


@pytest.fixture
def serve_vision(serve, vision_folder, home):
    return lambda *flags, name="qwen3vl": serve("-m", vision_folder(name), "-t", 1, "-c", 2048, *flags)


@pytest.fixture(scope="module")
def seeing(serve_for_module, vision_folder):
    """Qwen3-VL with a ChatML template, which takes only strings."""
    return serve_for_module("-m", vision_folder("qwen3vl"), "-t", 1, "-c", 512, "--no-pre-encode")


def scores(reply):
    return [top["logprob"] for top in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]]


def refusal(server, *parts):
    return server.chat([user_says(*parts)], status=400)["error"]["message"]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("qwen35", "Qwen3.5-4B"),
        ("gemma4 31b", "google-gemma-4-31B-it"),
        ("mistral3", "mistralai-Ministral-3-14B-Reasoning-2512"),
        ("gemma3", "<start_of_image>"),
        ("smolvlm", "<image>"),
    ],
)
def test_a_chat_gets_the_prompt_and_logits_of_transformers(
    name, template, serve_vision, vision_folder, shared, tmp_path
):
    if template.startswith("<"):
        source = ONLY_PARTS.replace("MARKER", template)
    else:
        source = (shared / f"data/templates/{template}.jinja").read_text()
    (tmp_path / "template.jinja").write_text(source)
    flags = ("--chat-template-file", tmp_path / "template.jinja", "-ctk", "f32", "-ctv", "f32")
    server = serve_vision(*flags, "--reasoning", "off", name=name)
    messages = [
        user_says("Be brief.") | {"role": "system"},
        user_says("What is this? ", A),
        user_says("Noise.") | {"role": "assistant"},
        user_says(B, " and ", A, "differ."),
    ]
    typed = [
        message | {"content": [{"type": "image"} if "image_url" in part else part for part in message["content"]]}
        for message in messages
    ]
    if not template.startswith("<"):
        typed[0] = say("system", "Be brief.")  # Gemma 4's template would print the list
    variables = {"enable_thinking": False, "eos_token": "<|im_end|>", "add_generation_prompt": True}
    [text], _ = render_jinja_template([typed], chat_template=source, **variables)
    assert server.prompt(messages) == text

    images = [Image.open(io.BytesIO(file)) for file in (A, B, A)]
    inputs = processor_of(name, vision_folder(name))(text=[text], images=[images], return_tensors="pt")
    with torch.no_grad():
        expected = build_vision_model(name)(**inputs).logits[0, -1].log_softmax(-1).topk(5).values
    reply = server.chat(messages, **SCORED)
    assert reply["usage"]["prompt_tokens"] == inputs["input_ids"].shape[1]
    np.testing.assert_allclose(scores(reply), expected, atol=1e-3)


def test_every_shape_of_a_picture_gives_the_same_prompt(seeing):
    data, url = in_base64(A), image_url(A)["image_url"]["url"]
    first = seeing.chat([user_says(A, "Shapes?")], max_tokens=0)["usage"]["prompt_tokens"]
    for part in [
        image_url(data),
        {"type": "image_url", "image_url": url},
        {"type": "input_image", "image_url": url, "detail": "high"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": data}},
        {"type": "image", "source": {"type": "url", "url": url}},
        {"type": "image", "data": data, "mimeType": "image/png"},
    ]:
        status, reply, headers = seeing.exchange(CHAT, {"messages": [user_says(part, "Shapes?")], "max_tokens": 1})
        assert (status, cached(reply)) == (200, first - 1)
        assert not [name for name in headers if name in ("Samovar-Left-Out", "Samovar-Unknown-Fields")]
    low = {"type": "image_url", "image_url": {"url": url, "detail": "low"}}
    body = {"messages": [user_says(low)], "max_tokens": 1, "mm_processor_kwargs": {"max_pixels": 9}}
    left_out = seeing.exchange(CHAT, body)[2]["Samovar-Left-Out"]
    assert left_out == "messages[].content[].image_url.detail, mm_processor_kwargs"


def test_completion_takes_multimodal_data(seeing):
    messages = [user_says("Is ", A, " like ", B, "?")]
    expected = seeing.chat(messages, **SCORED)
    shown = seeing.prompt(messages)
    for text in (shown, shown.replace(MARKER, seeing.ask("/props")["media_marker"])):
        prompt = {"prompt_string": text, "multimodal_data": [in_base64(A), in_base64(B)]}
        reply = seeing.ask("/completion", {"prompt": prompt, "n_predict": 1, "n_probs": 5, "cache_prompt": False})
        assert [top["logprob"] for top in reply["completion_probabilities"][0]["top_logprobs"]] == scores(expected)
    one_short = prompt | {"multimodal_data": [in_base64(A)]}
    assert (
        "one <__media__> for each" in seeing.ask("/completion", {"prompt": one_short}, status=400)["error"]["message"]
    )
    echo = {"prompt": prompt, "echo": True, "logprobs": 1}
    assert "'echo'" in seeing.ask("/v1/completions", echo, status=400)["error"]["message"]


def test_a_tool_result_brings_its_picture_in_each_dialect(seeing):
    url = image_url(C)["image_url"]["url"]
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    chat = [
        say("user", "Look."),
        say("assistant", "", tool_calls=[call]),
        say("tool", [image_url(C)], tool_call_id="1"),
    ]
    assert f"<tool_response>\n{MARKER}\n</tool_response>" in seeing.prompt(chat)
    count = seeing.chat(chat)["usage"]["prompt_tokens"]

    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": in_base64(C)}}
    messages = [
        say("user", "Look."),
        say("assistant", [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "1", "content": [block]}]),
    ]
    usage = seeing.ask("/v1/messages", {"messages": messages, "max_tokens": 1})["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, count - 1)

    items = [
        say("user", "Look."),
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_image", "image_url": url}]},
    ]
    usage = seeing.ask("/v1/responses", {"input": items, "max_output_tokens": 1})["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (count, count - 1)


@pytest.mark.parametrize("template", ["Qwen3.5-4B", "google-gemma-2-2b-it", "meta-llama-Llama-3.1-8B-Instruct"])
def test_pictures_keep_their_places_through_repairs(serve_vision, shared, template):
    server = serve_vision("--chat-template-file", shared / f"data/templates/{template}.jinja")
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "fg"]
    messages = [
        user_says("W1", A) | {"role": "system"},
        user_says("W2", B),
        user_says("W3", C, "W4"),
        user_says("W5", A) | {"role": "assistant", "tool_calls": calls},
        user_says(C, "W7") | {"role": "tool", "tool_call_id": "g"},
        user_says(B, "W6") | {"role": "tool", "tool_call_id": "f"},
    ]
    found = re.findall(r"W\d|@", server.prompt(messages).replace(MARKER, "@"))
    assert "".join(found) == "W1@W2@W3@W4W5@@W6@W7"


def test_a_template_that_drops_a_picture_is_refused(serve_vision):
    server = serve_vision("--chat-template", "{{ messages[-1].content }}")
    messages = [user_says(A), say("assistant", "Yes."), say("user", "Well?")]
    assert "'messages[0].content[0]' would be left out" in server.chat(messages, status=400)["error"]["message"]


def test_text_that_spells_a_placeholder_stays_text(seeing):
    def count(*parts):
        return seeing.ask("/v1/chat/completions/input_tokens", {"messages": [user_says(*parts)]})["input_tokens"]

    for text in (MARKER, "<__media__>", f"[picture:{'0' * 64}]"):
        assert count(A, text) == count(A) + len(text)
    assert "no token" in seeing.ask("/completion", {"prompt": [1, -5]}, status=400)["error"]["message"]


def test_a_bad_picture_is_refused_by_its_place(seeing):
    huge = png_file((60000, 60000), b"")
    for bad, cause in [
        (A[: len(A) // 2], "The picture"),
        (huge, "pixels"),
        (b"BM" + struct.pack("<I", 99) + bytes(99), "The picture"),
        (image_url("data:image/png;base64,@@@@"), "not valid base64"),
        (image_url("data:image/svg+xml,<svg/>"), "data:image/png;base64,"),
        ({"type": "input_image", "file_id": "file-1"}, "stores no files"),
        ({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}, "does not support audio"),
    ]:
        message = refusal(seeing, B, "and", bad)
        assert "'messages[0].content[2]'" in message and cause in message
    assert in_base64(B)[:40] not in seeing.log


def test_too_many_pictures_are_refused_before_one_is_decoded(seeing):
    damaged = A[: len(A) // 2]
    assert "exceeds the available context size" in refusal(seeing, *[damaged] * 20)
    assert "2048 pictures" in refusal(seeing, *[B] * 2049)


def test_a_cut_drops_a_picture_whole(seeing):
    prompt = {"prompt_string": "abcde<__media__>vwxyz", "multimodal_data": [in_base64(A)]}

    def cut(count, side):
        body = {"prompt": prompt, "n_predict": 1, "truncate_prompt_tokens": count, "truncation_side": side}
        reply = seeing.ask("/completion", body)
        return reply["prompt"], reply["tokens_evaluated"]

    whole = cut(500, "left")[1]
    assert cut(10, "left") == ("<|vision_end|>vwxyz", 6)
    assert cut(10, "right") == ("abcde<|vision_start|>", 6)
    assert cut(whole - 2, "left") == ("cde<|vision_start|><|vision_end|>vwxyz", whole - 2)


def test_old_pictures_count_when_a_history_is_truncated(seeing):
    turns = [[user_says(A, f"Number {number}?"), say("assistant", "Noise.")] for number in range(9)]
    body = {"input": [*(message for turn in turns for message in turn), user_says(B)], "max_output_tokens": 4}
    assert seeing.ask("/v1/responses", body, status=400)["error"]["code"] == "context_length_exceeded"
    assert 200 < seeing.ask("/v1/responses", body | {"truncation": "auto"})["usage"]["input_tokens"] <= 508


@pytest.mark.parametrize("name", ["qwen35", "gemma3"])
def test_a_second_question_computes_only_its_own_text(serve_vision, name):
    server = serve_vision(name=name)
    history = [say("system", words(300, 1)), user_says(A, words(100, 2))]
    reply = server.chat(history, logit_bias={"65": 100})
    server.await_idle()
    follow_up = [*history, reply["choices"][0]["message"], say("user", "Why?")]
    tail = len("Why?") + 2 + 1 + len("assistant\n")
    assert computed(server.chat(follow_up)) == tail

    another = [history[0], user_says(A, "Why?")]
    warm = server.chat(another, **SCORED)
    assert computed(warm) <= tail + 3  # the text that closes a picture
    assert scores(warm) == scores(server.chat(another, cache_prompt=False, **SCORED))
    assert cached(server.chat([history[0], user_says(C, "Why?")])) < cached(warm) - 30


@pytest.mark.parametrize("name", ["qwen35", "gemma3", "mistral3"])
def test_a_picture_is_not_taken_for_another_of_its_size(serve_vision, cache_dir, name):
    picture = noisy_picture(75, 44)
    chats = [[user_says(file_of(each), words(100, 1))] for each in (picture, picture.rotate(180))]
    server = serve_vision("--cache-dir", cache_dir, name=name)
    cold = [scores(server.chat(chat, cache_prompt=False, **SCORED)) for chat in chats]
    assert cold[0] != cold[1]
    assert [scores(server.chat(chat, **SCORED)) for chat in chats] == cold
    server.await_idle()
    server.stop()

    server = serve_vision("--cache-dir", cache_dir, name=name)
    restored = [server.chat(chat, **SCORED) for chat in chats]
    assert [scores(reply) for reply in restored] == cold
    assert all(computed(reply) < 64 for reply in restored)


def test_a_picture_is_encoded_once_for_each_tenant(serve_vision, key_file):
    server = serve_vision("--api-key-file", key_file)

    def encoded_after(key, opening):
        server.chat([say("system", opening), user_says(A)], bearing(key))
        return server.metric(ENCODED, bearing(key))

    assert [encoded_after("sk-ann", "One"), encoded_after("sk-bob", "Two"), encoded_after("sk-eve", "One")] == [1, 1, 2]


def test_a_restart_with_a_disk_cache_is_warm(serve_vision, cache_dir):
    messages = [say("system", words(300, 1)), user_says(A, words(200, 2))]
    server = serve_vision("--cache-dir", cache_dir)
    cold = server.chat(messages, **SCORED)
    server.await_idle()
    server.stop()

    server = serve_vision("--cache-dir", cache_dir)
    warm = server.chat(messages, **SCORED)
    assert computed(warm) < 64 and warm["choices"] == cold["choices"]
    assert cached(server.chat([user_says("Elsewhere: ", A)])) < 10
    assert server.metric(ENCODED) == 0


def test_a_slot_with_a_picture_is_erased_but_not_saved(serve_vision, tmp_path):
    server = serve_vision("--slot-save-path", tmp_path / "slots", "--no-pre-encode")
    messages = [user_says(A, words(100, 1))]
    server.chat(messages)
    assert "<|vision_start|>" in str(server.ask("/cache", {"texts": [{"messages": messages}]})["tree"])
    assert "holds a picture" in server.ask("/slots/0?action=save", {"filename": "a"}, status=400)["error"]["message"]
    assert server.ask("/slots/0?action=erase", {})["n_erased"] > 100
    assert cached(server.chat(messages)) == 0


def test_clients_learn_whether_a_model_sees(seeing, serve_vision):
    blind = serve_vision("--no-mmproj")
    for server, sees in [(seeing, True), (blind, False)]:
        [model] = server.ask("/v1/models")["data"]
        assert server.ask("/props")["modalities"]["vision"] == sees
        assert ("multimodal" in model["capabilities"], "image" in model["architecture"]["input_modalities"]) == (
            sees,
        ) * 2
    assert "--no-mmproj" in refusal(blind, A)
