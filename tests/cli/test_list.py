"""`samovar list` shows only the models that the other commands accept."""

from support.converted import VOCABULARY, edited, fixture


def test_a_file_with_the_wrong_default_pre_tokenizer_is_not_listed_as_ready(samovar, tmp_path):
    for name, right in {"sound": "a", "unsound": "("}.items():
        tokens = ["a", "(", "Ġ", "Ġ" + right, *(f"[PAD{id}]" for id in range(4, VOCABULARY))]
        keys = {"model": "gpt2", "pre": None, "tokens": tokens, "merges": [f"Ġ {right}"], "token_type": None}
        folder = tmp_path / ".lmstudio/models/owner" / name
        folder.mkdir(parents=True)
        edited(fixture("llama"), folder / "m.gguf", {f"tokenizer.ggml.{key}": keys[key] for key in keys})

    places = ["HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "LLAMA_CACHE"]
    result = samovar("list", env=dict.fromkeys(places, str(tmp_path)))
    assert [line.split()[0].partition(":")[0] for line in result.stdout.splitlines()] == ["owner/sound"]
    assert "cannot run: owner/unsound" in result.stderr
