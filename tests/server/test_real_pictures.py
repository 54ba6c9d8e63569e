"""The real SmolVLM-256M, through the official client packages, against transformers."""

import anthropic
import openai
import pytest
from PIL import Image
from support import pictures
from support.pictures import ONE_TILE, PICTURES, QUESTIONS, REPLY_TOKENS, greedy_text, in_base64, user_says
from support.serving import say

FLAGS = ("-c", 2048, "--temp", 0, "-ctk", "f32", "-ctv", "f32")


@pytest.fixture(scope="module")
def real(serve_for_module, smolvlm):
    return serve_for_module("-m", smolvlm, *FLAGS, *ONE_TILE)


@pytest.fixture(scope="module")
def splitting(serve_for_module, smolvlm):
    return serve_for_module("-m", smolvlm, *FLAGS)


@pytest.mark.parametrize("name", PICTURES)
def test_both_packages_get_the_greedy_text_of_transformers(real, smolvlm, name):
    file, question = PICTURES[name](), QUESTIONS[name]
    expected = greedy_text(smolvlm, file, question)
    url = pictures.data_url(file)
    options = {"api_key": "any", "max_retries": 0, "_strict_response_validation": True}
    gpt, claude = openai.OpenAI(base_url=real.url + "/v1", **options), anthropic.Anthropic(base_url=real.url, **options)
    encoded = real.metric("pictures_encoded_total")

    messages = [user_says(pictures.image_url(url), question)]
    chat = gpt.chat.completions.create(model="any", messages=messages, max_tokens=REPLY_TOKENS)
    assert chat.choices[0].message.content.strip() == expected.strip()

    parts = [{"type": "input_image", "image_url": url, "detail": "auto"}, {"type": "input_text", "text": question}]
    response = gpt.responses.create(model="any", input=[say("user", parts)], max_output_tokens=REPLY_TOKENS)
    assert response.output_text.strip() == expected.strip()

    source = {"type": "base64", "media_type": url[len("data:") : url.index(";")], "data": in_base64(file)}
    messages = [user_says({"type": "image", "source": source}, question)]
    message = claude.messages.create(model="any", messages=messages, max_tokens=REPLY_TOKENS)
    assert message.content[0].text.strip() == expected.strip()
    assert message.usage.cache_read_input_tokens == chat.usage.prompt_tokens - 1
    assert claude.messages.count_tokens(model="any", messages=messages).input_tokens == chat.usage.prompt_tokens
    assert real.metric("pictures_encoded_total") == encoded + 1


def test_a_split_picture_gets_the_greedy_text_of_transformers(serve, smolvlm):
    file, question = pictures.banner(), "What does the text say?"
    server = serve("-m", smolvlm, *FLAGS, "--image-max-tokens", 3 * 64)
    reply = server.chat([user_says(file, question)], max_tokens=REPLY_TOKENS)
    assert reply["usage"]["prompt_tokens"] > 3 * 64
    expected = greedy_text(smolvlm, file, question, longest_edge=1024)
    assert reply["choices"][0]["message"]["content"].strip() == expected.strip()


def test_prompts_have_as_many_tokens_as_those_of_the_processor(splitting, smolvlm):
    wide, tall = (pictures.file_of(Image.new("RGB", size)) for size in [(900, 200), (333, 1000)])
    for turns in [
        [("user", pictures.photo(), "What is this?")],
        [("user", "Compare ", wide, "\nwith\n", tall, wide)],
        [("system", "Be brief."), ("user", tall), ("assistant", "Black."), ("user", "And this?", wide)],
    ]:
        messages = [user_says(*parts) | {"role": role} for role, *parts in turns]
        count = splitting.ask("/v1/chat/completions/input_tokens", {"messages": messages})["input_tokens"]
        assert count == pictures.inputs_of(smolvlm, turns)["input_ids"].shape[1]
