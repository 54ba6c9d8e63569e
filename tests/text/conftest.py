import json
import select
import subprocess

import pytest
from support.serving import PATIENCE
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

# Tokens that end things. Random walks prefer them, so that they come to an end.
CLOSERS = ['"', "}", "]", ",", "@", "\n</parameter>\n", "</arg_value>", '<|"|>', "</think>", "[/THINK]", "<channel|>"]
WORDS = ['":', '": "', '",', '"}', "}}", "],", "{}", "\\n", '\\"', "\\u00", "12", "000", ".5", "-1", "ab", "aaa", "é"]
WORDS += ["😀", "日本", "true", "null", " \n", "</", "<b>", "<tool_call>", " to=functions.", "to=functions."]


@pytest.fixture(scope="session")
def reply_driver(build_folder, tmp_path_factory):
    """reply_driver(**request) gives the answer. See reply/reply_driver.cpp."""
    alphabet = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    names = ["<|im_end|>", "<|end|>", "<|return|>", *sorted(alphabet.alphabet())]  # an end, a marker, and neither
    tokenizer = Tokenizer(models.BPE({name: number for number, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = alphabet, decoders.ByteLevel()
    tokenizer.add_special_tokens(names[:3])
    tokenizer.add_tokens([word for word in CLOSERS + WORDS if word not in names])
    path = tmp_path_factory.mktemp("vocabulary") / "tokenizer.json"
    tokenizer.save(str(path))

    command = [build_folder / "reply_driver", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:

        def ask(**request):
            driver.stdin.write(json.dumps({"favoured": [*CLOSERS, "<|end|>"]} | request).encode() + b"\n")
            driver.stdin.flush()
            if not select.select([driver.stdout], [], [], PATIENCE)[0]:
                driver.kill()
                pytest.fail("the driver never answered")
            return json.loads(driver.stdout.readline())

        yield ask
    assert driver.returncode == 0
