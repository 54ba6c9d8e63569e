"""How the tokenizers of complete models encode bytes that their vocabularies were not trained on."""

import string
import subprocess
import sys


def test_synthetic_model_has_a_token_for_each_byte(shared, encode, pieces, tmp_path):
    model = tmp_path / "tiny.gguf"
    subprocess.run([sys.executable, shared / "tools/synth_model.py", "tiny", "q8_0", model], check=True)
    text = string.printable + "é中😀"
    [ids] = encode(model, "full", [f"<|im_start|>{text}<|im_end|>"])
    spelled = pieces(model)
    assert [spelled[id] for id in ids] == [b"<|im_start|>", *(bytes([byte]) for byte in text.encode()), b"<|im_end|>"]


def test_bytes_without_a_token_are_reported_once(build_folder, download):
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    lines = "".join(f"plain x{text.hex()}\n" for text in (b"a", b"a\x04", b"\xffa"))
    result = subprocess.run([build_folder / "tokenizer_driver", folder], input=lines, capture_output=True, text=True)
    whole, *shortened = result.stdout.splitlines()
    assert shortened == [whole, whole]
    assert result.stderr.count("left out") == 1
