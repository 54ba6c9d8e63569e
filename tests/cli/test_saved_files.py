"""However an editor or shell saved a file, it gives the same result as a plain one, or an error naming the cause."""

import json
import shutil

import pytest
import tokenizers

TEXT = "Tea, thé\n\n  and 茶.\nThe end"
FORMS = [("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


def expected_tokens(model, text):
    return tokenizers.Tokenizer.from_file(str(model / "tokenizer.json")).encode(text).ids


@pytest.mark.parametrize(("encoding", "line_end"), FORMS)
def test_a_prompt_file_gives_the_clean_tokens(samovar, tiny, tmp_path, encoding, line_end):
    (tmp_path / "prompt").write_text(TEXT + "\n", encoding, newline=line_end)
    result = samovar("tokenize", "-m", tiny, "--ids", "-f", tmp_path / "prompt")
    assert (json.loads(result.stdout), result.stderr) == (expected_tokens(tiny, TEXT), "")


def test_standard_input_keeps_its_carriage_returns(samovar, tiny):
    result = samovar("tokenize", "-m", tiny, "--ids", "--stdin", stdin="a\r\nb\r")
    assert json.loads(result.stdout) == expected_tokens(tiny, "a\r\nb\r")


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16-le", 1), ("utf-32", 1)])
def test_another_encoding_is_named_with_its_line(samovar, tiny, tmp_path, encoding, line):
    (tmp_path / "prompt").write_text("Tea\nthé", encoding)
    assert f"line {line}, is not UTF-8" in samovar("tokenize", "-m", tiny, "-f", tmp_path / "prompt").stderr


@pytest.mark.parametrize(("encoding", "line_end"), FORMS)
def test_a_folder_whose_settings_were_saved_again_chats_as_before(samovar, tiny, tmp_path, encoding, line_end):
    saved = shutil.copytree(tiny, tmp_path / "saved")
    for path in saved.glob("*.json"):
        path.write_text(path.read_text("utf-8"), encoding, newline=line_end)
    replies = [samovar("chat", "-m", model, "--temp", 0, "-n", 8, stdin="Hi\n").stdout for model in (tiny, saved)]
    assert replies[0] == replies[1] != ""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sk-a,sk-b", "a comma"),
        ("sk-a, sk-b", "a comma"),
        ("sk-a,ann,lab", "a comma"),
        ('"sk-a" ann', "quotation marks"),
        ('["sk-a"]', "quotation marks"),
        ("API_KEY=sk-a", "sets a variable"),
        ("key = sk-a", "sets a variable"),
        ("export TOKEN=sk-a", "sets a variable"),
        ("Key\tName\tTenant", "a heading"),
        ("api_key", "a heading"),
        ("TOKEN=sk-a", "sets a variable"),
        ("set API_KEY=sk-a", "sets a variable"),
        ("Bearer sk-a", "a label"),
        ("Authorization: Bearer sk-a", "a label"),
        ("ann: sk-a", "a label"),
        ("- sk-a", "punctuation"),
        ("1. sk-a", "a list's number"),
        ("s\0k\0-\0a\0", "a control character"),
    ],
)
def test_a_key_file_in_another_form_is_refused_without_showing_a_key(samovar, tiny, tmp_path, line, cause):
    (tmp_path / "keys").write_text(f"# ann, bob\n{line}\n")
    result = samovar("serve", "-m", tiny, "--port", 0, "--api-key-file", tmp_path / "keys", check=False)
    error = result.stderr.splitlines()[-1]
    assert result.returncode == 1 and "line 2" in error and cause in error and "sk-a" not in result.stderr
