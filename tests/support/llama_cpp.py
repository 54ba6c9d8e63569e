"""llama.cpp as an oracle: its logits, its tokens and its programs. A test is skipped where it is not installed.

llama.cpp's library aborts on a model that it rejects, so it is called in a subprocess, which runs this file.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np


def find_program(name):
    import pytest

    folders = [os.environ.get("LLAMA_CPP_BIN", ""), str(Path(sys.executable).parent), os.environ["PATH"]]
    program = shutil.which(name, path=os.pathsep.join(folders))
    return Path(program or pytest.skip(f"{name} is neither on the PATH nor in LLAMA_CPP_BIN"))


def run_program(name, *words):
    result = subprocess.run([find_program(name), *map(str, words)], capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]


def ask_library(**job):
    import pytest

    prefix = find_program("llama-quantize").resolve().parent.parent
    header, libraries = prefix / "include/llama.h", sorted(prefix.glob("lib/libllama.[sd][oy]*"))
    if not (header.exists() and libraries):
        pytest.skip(f"{prefix} has no include/llama.h or no lib/libllama")
    job |= {"header": header, "library": libraries[0]}
    command = [sys.executable, __file__]
    environment = os.environ | {"GGML_NO_BACKTRACE": "1"}  # a backtrace would bury the error message
    result = subprocess.run(command, input=json.dumps(job, default=str).encode(), capture_output=True, env=environment)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-1000:]
    return result.stdout


def llama_cpp_logits(model, tokens, context=0):
    """Logits [position, token], with an f32 cache and no flash attention. By default `context` just fits the tokens."""
    tokens = list(map(int, tokens))
    answer = ask_library(model=model, tokens=tokens, context=context, hidden=False)
    return np.frombuffer(answer, np.float32).reshape(len(tokens), -1)


def llama_cpp_hidden(model, tokens):
    """The final hidden states [position, dimension], before any pooling."""
    tokens = list(map(int, tokens))
    answer = ask_library(model=model, tokens=tokens, context=0, hidden=True)
    return np.frombuffer(answer, np.float32).reshape(len(tokens), -1)


def llama_cpp_tokens(model, texts):
    """The ids of each text, with special tokens added and parsed."""
    return json.loads(ask_library(model=model, texts=list(texts)))


def llama_cpp_prompts(conversations):
    """Maps the name of each built-in template to its prompt for each conversation."""
    return json.loads(ask_library(conversations=conversations))


def structure(header, name):
    """A ctypes structure for a C struct. Its fields are read from the header, since releases reorder them."""
    body = re.search(rf"struct {name} {{(.*?)}}", re.sub(r"//.*", "", header), re.DOTALL)[1]
    plain = {"bool": c_bool, "float": c_float, "size_t": c_size_t}
    fields = []
    for kind, field in re.findall(r"\s*([^;]*?)\s*(\w+);", body):
        fields.append((field, c_void_p if "*" in kind or kind.endswith("callback") else plain.get(kind, c_int32)))
    return type(name, (ctypes.Structure,), {"_fields_": fields})


class Library:
    def __init__(self, job):
        self.header = Path(job["header"]).read_text("utf-8")
        self.library = ctypes.CDLL(job["library"])
        self.call("backend_init", None)
        options = self.call("model_default_params", structure(self.header, "llama_model_params"))
        no_devices = (c_void_p * 1)()
        options.devices, options.n_gpu_layers, options.vocab_only = ctypes.addressof(no_devices), 0, "texts" in job
        self.model = self.make("model_load_from_file", c_char_p(job["model"].encode()), options)
        self.vocabulary = self.make("model_get_vocab", self.model)

    def call(self, name, result, *arguments):
        function = getattr(self.library, f"llama_{name}")
        function.restype = result
        return function(*arguments)

    def make(self, name, *arguments):
        return c_void_p(self.call(name, c_void_p, *arguments) or sys.exit(f"llama_{name} failed"))

    def tokenize(self, text):
        data = text.encode()
        ids = (c_int32 * (4 * len(data) + 16))()
        count = self.call("tokenize", c_int32, self.vocabulary, data, len(data), ids, len(ids), True, True)
        return ids[:count]

    def evaluate(self, tokens, context_size, hidden):
        count = len(tokens)
        options = self.call("context_default_params", structure(self.header, "llama_context_params"))
        options.n_ctx = context_size or count
        options.n_batch = options.n_ubatch = count
        options.n_threads = options.n_threads_batch = 1
        options.type_k = options.type_v = options.flash_attn_type = options.pooling_type = 0  # f32, off, none
        options.embeddings = hidden
        context = self.make("init_from_model", self.model, options)

        ids, wanted = (c_int32 * count)(*tokens), (c_bool * count)(*[True] * count)
        batch = self.call("batch_get_one", structure(self.header, "llama_batch"), ids, count)
        batch.logits = ctypes.addressof(wanted)
        if status := self.call("decode", c_int32, context, batch):
            sys.exit(f"llama_decode gave {status}")
        size = ("model_n_embd", c_int32, self.model) if hidden else ("vocab_n_tokens", c_int32, self.vocabulary)
        rows = self.call("get_embeddings" if hidden else "get_logits", POINTER(c_float), context)
        return np.ctypeslib.as_array(rows, (count, self.call(*size)))


def built_in_prompts(job):
    library = ctypes.CDLL(job["library"])
    names, buffer = (c_char_p * 256)(), ctypes.create_string_buffer(1 << 16)

    def prompt(name, messages):
        texts = [message[key].encode() for message in messages for key in ("role", "content")]
        chat = (c_char_p * len(texts))(*texts)
        size = library.llama_chat_apply_template(name, chat, c_size_t(len(messages)), True, buffer, len(buffer))
        return buffer.raw[:size].decode()

    count = library.llama_chat_builtin_templates(names, c_size_t(len(names)))
    return {name.decode(): [prompt(name, messages) for messages in job["conversations"]] for name in names[:count]}


def answer(job):
    if "conversations" in job:
        return json.dumps(built_in_prompts(job)).encode()
    library = Library(job)
    if "texts" in job:
        return json.dumps([library.tokenize(text) for text in job["texts"]]).encode()
    return library.evaluate(job["tokens"], job["context"], job["hidden"]).tobytes()


if __name__ == "__main__":
    sys.stdout.buffer.write(answer(json.load(sys.stdin)))
