"""Where a model's template and special tokens come from."""

import json

import gguf
import pytest
from transformers import AutoTokenizer

MESSAGES = [{"role": "user", "content": "Hi"}]
QUESTION = {"messages": MESSAGES}
WITH_TOOLS = {"messages": MESSAGES, "tools": [{"name": "clock"}]}


def template(label):
    return "{{ bos_token }}" + label + "\n  {% for m in messages %}\n{{ m.content }}\n  {% endfor %}\n{{ eos_token }}\n"


def prompt(label):
    return f"<s>{label}\nHi\n</s>"


NAMED = [{"name": name, "template": template(name)} for name in ("rag", "tool_use", "default")]


def configure(folder, **settings):
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.fixture
def prompts(chat_driver):
    """The prompts without and with tools."""

    def run(*paths):
        answers, log = chat_driver([QUESTION, WITH_TOOLS], *paths)
        assert log == ""
        return [answer["text"] for answer in answers]

    return run


def test_the_users_file_comes_before_the_models_file_and_that_before_the_config(prompts, model_folder, tmp_path):
    (model_folder / "chat_template.json").write_text(json.dumps({"chat_template": template("processor")}))
    assert prompts(model_folder) == [prompt("processor")] * 2
    configure(model_folder, chat_template=template("config"))
    assert prompts(model_folder) == [prompt("config")] * 2
    (model_folder / "chat_template.jinja").write_text(template("file"))
    assert prompts(model_folder) == [prompt("file")] * 2
    (model_folder / "additional_chat_templates").mkdir()
    (model_folder / "additional_chat_templates/tool_use.jinja").write_text(template("tools"))
    assert prompts(model_folder) == [prompt("file"), prompt("tools")]
    (tmp_path / "mine.jinja").write_text(template("mine"))
    assert prompts(model_folder, tmp_path / "mine.jinja") == [prompt("mine")] * 2


def test_a_file_for_tools_goes_with_the_usual_template_of_the_config(prompts, model_folder):
    configure(model_folder, chat_template=template("config"))
    (model_folder / "additional_chat_templates").mkdir()
    (model_folder / "additional_chat_templates/tool_use.jinja").write_text(template("tools"))
    assert prompts(model_folder) == [prompt("config"), prompt("tools")]


def test_named_templates_in_the_config(prompts, chat_driver, model_folder):
    configure(model_folder, chat_template=NAMED, bos_token={"__type": "AddedToken", "content": "<s>"})
    assert prompts(model_folder) == [prompt("default"), prompt("tool_use")]
    configure(model_folder, chat_template=NAMED[:2])
    assert "none named 'default'" in chat_driver([QUESTION], model_folder)[1]


def test_named_templates_in_gguf(prompts, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_token_list(["a", "</s>", "<s>"])
    writer.add_bos_token_id(2)
    writer.add_eos_token_id(1)
    writer.add_pad_token_id(2**32 - 1)
    writer.add_chat_template(NAMED)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert prompts(tmp_path / "model.gguf") == [prompt("default"), prompt("tool_use")]


def test_special_tokens_in_older_folders(prompts, model_folder):
    (model_folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template("old")}))
    (model_folder / "config.json").write_text(json.dumps({"bos_token_id": 7, "eos_token_id": [5, 7]}))
    added = [{"id": 5, "content": "</s>"}, {"id": 7, "content": "<s>"}]
    (model_folder / "tokenizer.json").write_text(json.dumps({"added_tokens": added}))
    assert prompts(model_folder)[0] == prompt("old")
    (model_folder / "special_tokens_map.json").write_text(json.dumps({"bos_token": "[", "eos_token": "]"}))
    assert prompts(model_folder)[0] == "[old\nHi\n]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(prompts, model_folder, tmp_path, encoding, line_end):
    (tmp_path / "saved.jinja").write_text(template("é"), encoding=encoding, newline=line_end)
    assert prompts(model_folder, tmp_path / "saved.jinja")[0] == prompt("é")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "Cannot open"),
        (b"", "not a chat template"),
        (b"chatml", "not a chat template"),
        (b"{{ messages }}\ncaf\xe9", "line 2: the text is not UTF-8"),
        ("{{ messages }}".encode("utf-16-le"), "Save it as UTF-8"),
        (b"\n{% for m in messages %}\n{% endif %}", "line 3: 'endif' does not belong"),
    ],
)
def test_a_bad_file_gets_one_line(chat_driver, model_folder, tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "bad.jinja").write_bytes(content)
    answers, log = chat_driver([QUESTION], model_folder, tmp_path / "bad.jinja")
    assert answers == []
    assert complaint in log and "bad.jinja" in log and log.count("\n") == 1


def test_a_model_without_a_template_gets_a_transcript_and_a_warning(chat_driver, model_folder):
    turns = [
        ("system", "Be brief."),
        ("user", [{"type": "text", "text": "Hi"}]),
        ("assistant", " Yes?"),
        ("user", "Bye"),
    ]
    messages = [{"role": role, "content": content} for role, content in turns]
    (answer, refusal), log = chat_driver([{"messages": messages}, WITH_TOOLS], model_folder)
    assert answer["text"] == "System: Be brief.\nUser: Hi\nAssistant: Yes?\nUser: Bye\nAssistant:"
    assert [answer["text"][begin:end] for begin, end in answer["marks"]] == ["Be brief.", "Hi", "Yes?", "Bye"]
    assert "\nUser:" in answer["stop_texts"]
    assert "tools need a model with a chat template" in refusal["error"]
    assert "has no chat template" in log


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"messages": []}, "at least one message"),
        ({"messages": [*MESSAGES, "Hi"]}, "Message 2"),
        ({"tools": {}}, "list of JSON schemas"),
        ({"tools": json.loads("[" * 200 + "]" * 200)}, "nests more than 100 deep"),
        ({"variables": []}, "JSON object"),
        ({"variables": {"messages": []}}, "part of the conversation"),
    ],
)
def test_a_malformed_conversation_is_refused(chat_driver, model_folder, change, complaint):
    assert complaint in chat_driver([QUESTION | change], model_folder)[0][0]["error"]


@pytest.mark.parametrize("add_generation_prompt", [True, False])
def test_simple_messages_on_a_real_model(chat_driver, smollm2, add_generation_prompt):
    options = {"add_generation_prompt": add_generation_prompt}
    expected = AutoTokenizer.from_pretrained(smollm2).apply_chat_template(MESSAGES, tokenize=False, **options)
    (answer,), _ = chat_driver([QUESTION | options | {"simple": True}], smollm2)
    assert (answer["text"], answer["stop_texts"]) == (expected, [])
    assert [expected[begin:end] for begin, end in answer["marks"]] == ["Hi"]
